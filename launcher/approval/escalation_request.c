#include "launcher/approval/escalation_request.h"

#include "policy/base/path.h"

#include <string.h>

void escalation_request_format(const char *reason, char *const *words, struct buffer *out)
{
    buffer_add(out, (struct slice){reason, strlen(reason) + 1});
    for (; *words != NULL; words++)
        buffer_add(out, (struct slice){*words, strlen(*words) + 1});
}

bool escalation_request_parse(struct escalation_request *request, struct slice bytes,
                              struct fault *fault)
{
    struct slice word;

    *request = (struct escalation_request){0};
    if (bytes.length == 0 || bytes.at[bytes.length - 1] != '\0')
        return fault_set(fault, "the request is malformed");
    (void)slice_cut(&bytes, '\0', &word);
    if (!slice_copy(word, request->reason, sizeof(request->reason)))
        return fault_set(fault, "the reason is longer than %d bytes", ESCALATION_REASON_MAX);
    while (slice_cut(&bytes, '\0', &word)) {
        if (request->words.count == ESCALATION_WORDS_MAX)
            return fault_set(fault, "the command has more than %d words", ESCALATION_WORDS_MAX);
        list_add(&request->words, word);
    }
    if (request->words.failed)
        return fault_memory(fault);
    if (request->words.count == 0 || request->words.at[0][0] == '\0')
        return fault_set(fault, "no command was given");
    if (!path_is_absolute(request->words.at[0]) && naming_has_folder(request->words.at[0]))
        return fault_set(fault, "a relative path names a program that the sandbox could have "
                                "written; give a bare name or an absolute path");
    /*
     * In a/../b the command could replace "a" with a link while the user decides, so that another
     * program would run.
     */
    if (strstr(request->words.at[0], "/../") != NULL)
        return fault_set(fault, "give the program's path without \"..\"");
    return true;
}

bool escalation_request_matches(const struct escalation_request *request, const char *pattern)
{
    AUTO_LIST struct list wanted = {0};

    if (!policy_split_words(pattern, &wanted) || wanted.failed || wanted.count == 0)
        return false;

    /* A final "*" admits further arguments. A line that is only "*" matches nothing. */
    const bool is_open = wanted.count > 1 && strcmp(wanted.at[wanted.count - 1], "*") == 0;
    const size_t fixed = wanted.count - is_open;
    if (request->words.count < fixed || (request->words.count > fixed && !is_open))
        return false;
    for (size_t i = 0; i < request->words.count; i++)
        if (i < fixed ? strcmp(request->words.at[i], wanted.at[i]) != 0
                      : request->words.at[i][0] == '-')
            return false;
    return true;
}

const struct item *escalation_request_pregrant(const struct escalation_request *request,
                                               const struct policy *policy)
{
    /* The command would act on the real workspace, which a draft promises to leave alone. */
    if (request->is_from_draft)
        return NULL;
    for (size_t i = 0; i < policy->approval.pregrants.count; i++) {
        const struct item *item = &policy->approval.pregrants.at[i];
        const enum layer layer = item->origin.layer;

        if ((layer == LAYER_SYSTEM || layer == LAYER_USER || layer == LAYER_HERE) &&
            escalation_request_matches(request, item->text))
            return item;
    }
    return NULL;
}

/*
 * Shows a word so that the user cannot misread it. Runs of spaces are escaped, since they could
 * push text onto what looks like a new line. Unicode has more blanks, look-alike quotation marks
 * and characters that reorder a line, so it is kept only in the reason's text.
 */
static void add_word(struct buffer *lines, const char *word, bool is_prose)
{
    AUTO_BUFFER struct buffer quoted = {0};

    buffer_add_shell_word(&quoted, word);
    lines->failed |= quoted.failed;
    if (quoted.length == strlen(word)) {
        buffer_add_text(lines, word);
        return;
    }
    buffer_truncate(&quoted, 0);
    for (const char *each = word; *each != '\0'; each++) {
        if (*each == '\\' || *each == '"')
            buffer_add_byte(&quoted, '\\');
        if ((*each == ' ' && each > word && each[-1] == ' ') ||
            (!is_prose && (uint8_t)*each >= 0x80))
            buffer_printf(&quoted, "\\x%02x", (uint8_t)*each);
        else
            buffer_add_byte(&quoted, *each);
    }
    buffer_add_byte(lines, '"');
    buffer_add_visible(lines, buffer_slice(&quoted));
    buffer_add_byte(lines, '"');
    lines->failed |= quoted.failed;
}

bool escalation_request_question(const struct escalation_request *request, const char *program,
                                 const char *folder, struct question *question)
{
    AUTO_BUFFER struct buffer lines = {0};

    *question = (struct question){
        .is_escalation = true,
        .offered = {[CHOICE_NO] = true, [CHOICE_ONCE] = true, [CHOICE_NOT_THIS_RUN] = true}};
    (void)slice_copy(slice_of(program), question->subject, sizeof(question->subject));
    buffer_add_text(&lines, "Run this command OUTSIDE the sandbox, with all of your rights?\n\n");
    question_add_line(&lines, "program", program);
    question_add_line(&lines, "folder", folder);
    if (request->is_from_draft)
        question_add_line(&lines, "note",
                          "that is the real workspace: the draft's changes are not there");
    question_add_line(&lines, "input", "whatever the sandbox sends");
    buffer_add_text(&lines, "  command   ");
    for (size_t i = 0; i < request->words.count; i++) {
        buffer_add_byte(&lines, ' ');
        add_word(&lines, request->words.at[i], false);
    }
    if (request->reason[0] != '\0') {
        buffer_add_text(&lines, "\n\nThe sandbox gives this reason: ");
        add_word(&lines, request->reason, true);
    }
    buffer_add_byte(&lines, '\n');
    return question_set_text(question, &lines);
}
