#include "launcher/cli/checklist.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const grade_names[] = {
    [GRADE_FAILED] = "failed",
    [GRADE_WEAKER] = "weaker",
    [GRADE_OK] = "ok",
};

void checklist_add(struct checklist *checklist, const char *name, enum grade grade, const char *fix,
                   const char *format, ...)
{
    AUTO_BUFFER struct buffer shown = {0};
    va_list arguments;
    char *text;

    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length >= 0) {
        buffer_add_visible(&shown, slice_of(text));
        free(text);
    }
    if (checklist->checks == NULL)
        checklist->checks = json_array();
    json_t *check = json_pack("{s:s, s:s, s:s, s:s*}", "name", name, "status", grade_names[grade],
                              "detail", buffer_text(&shown), "fix", fix);
    if (json_array_append_new(checklist->checks, check) < 0 || length < 0 || shown.failed)
        checklist->out_of_memory = true;
    checklist->any_failed |= grade == GRADE_FAILED;
}

static const char *field(const json_t *check, const char *name)
{
    return json_string_value(json_object_get(check, name));
}

static void print_rows(const json_t *checks)
{
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);

        printf("%-7s%-18s %s\n", field(check, "status"), field(check, "name"),
               field(check, "detail"));
        if (field(check, "fix") != NULL)
            printf("%-25s Fix: %s\n", "", field(check, "fix"));
    }
}

static bool print_json(const struct checklist *checklist)
{
    json_t *whole = json_pack("{s:b, s:s, s:O}", "ok", !checklist->any_failed, "isolation",
                              checklist->isolation != NULL ? checklist->isolation : "none",
                              "checks", checklist->checks);
    const bool printed = json_dumpf(whole, stdout, JSON_INDENT(2)) == 0 && putchar('\n') != EOF;

    json_decref(whole);
    return printed;
}

bool checklist_finish(struct checklist *checklist, bool as_json)
{
    bool printed = !checklist->out_of_memory;

    if (printed && as_json)
        printed = print_json(checklist);
    else if (printed)
        print_rows(checklist->checks);
    json_decref(checklist->checks);
    checklist->checks = NULL;
    return printed && fflush(stdout) == 0;
}
