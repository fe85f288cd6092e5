/* postern ps: lists the running sandboxes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/running.h"
#include "logs/format/timestamp.h"
#include "logs/report/display.h"
#include "policy/base/path.h"

static const char *const headings[] = {"RUN",   "STATE",   "AGE",     "WORKSPACE",
                                       "PORTS", "REFUSED", "WAITING", "COMMAND"};

enum {
    COLUMNS = COUNT_OF(headings),
    GAP = 2,
    COMMAND_WIDTH_MIN = 16,
};

static void add_age(struct list *cells, const char *started)
{
    static const struct {
        int64_t ms;
        char letter;
    } units[] = {{DAY_MS, 'd'}, {HOUR_MS, 'h'}, {MINUTE_MS, 'm'}, {SECOND_MS, 's'}};
    int64_t start_ms;
    size_t unit = 0;

    if (!timestamp_parse(slice_of(started), &start_ms)) {
        list_add(cells, slice_of("-"));
        return;
    }

    const int64_t age_ms = timestamp_now() - start_ms;
    while (unit + 1 < COUNT_OF(units) && age_ms < 2 * units[unit].ms)
        unit++;
    list_printf(cells, "%" PRId64 "%c", age_ms > 0 ? age_ms / units[unit].ms : 0,
                units[unit].letter);
}

/* Each as HOST_PORT:PORT, or in brackets if it cannot be reached from outside. */
static void add_ports(struct buffer *text, const json_t *ports)
{
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *each = json_array_get(ports, i);
        const int port = (int)json_integer_value(json_object_get(each, "port"));
        const int host_port = (int)json_integer_value(json_object_get(each, "host_port"));

        buffer_add_text(text, i > 0 ? "," : "");
        if (host_port != 0 && host_port != port)
            buffer_printf(text, "%d:", host_port);
        buffer_printf(text, host_port != 0 ? "%d" : "(%d)", port);
    }
}

static void add_command(struct buffer *text, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));

        buffer_add_text(text, i > 0 ? " " : "");
        buffer_add_shell_word(text, word != NULL ? word : "");
    }
}

/* Moves the text into a cell, made safe for a terminal. */
static void add_cell(struct list *cells, struct buffer *text)
{
    AUTO_BUFFER struct buffer visible = {0};

    buffer_add_visible(&visible, text->length > 0 ? buffer_slice(text) : slice_of("-"));
    list_add(cells, buffer_slice(&visible));
    cells->failed |= text->failed || visible.failed;
    buffer_truncate(text, 0);
}

static void add_row(struct list *cells, const json_t *run, const char *home)
{
    static const char *const counts[] = {"refusals", "questions"};
    AUTO_BUFFER struct buffer text = {0};

    list_add(cells, slice_of(running_text(run, "run")));
    list_add(cells, slice_of(running_text(run, "state")));
    add_age(cells, running_text(run, "started"));
    path_show(&text, running_text(run, "workspace"), home);
    add_cell(cells, &text);
    add_ports(&text, json_object_get(run, "ports"));
    add_cell(cells, &text);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const json_t *count = json_object_get(run, counts[i]);
        if (count != NULL)
            buffer_printf(&text, "%lld", json_integer_value(count));
        add_cell(cells, &text);
    }
    add_command(&text, json_object_get(run, "command"));
    add_cell(cells, &text);
}

static void add_table(const struct list *cells, struct buffer *out)
{
    const struct display display = display_of_output();
    size_t widths[COLUMNS] = {0}, used = 0;

    for (size_t i = 0; i < cells->count; i++)
        if (display_width(slice_of(cells->at[i])) + GAP > widths[i % COLUMNS])
            widths[i % COLUMNS] = display_width(slice_of(cells->at[i])) + GAP;
    for (size_t i = 0; i + 1 < COLUMNS; i++)
        used += widths[i];
    if (display.width > 0)
        widths[COLUMNS - 1] =
            display.width > used + COMMAND_WIDTH_MIN ? display.width - used : COMMAND_WIDTH_MIN;

    for (size_t i = 0; i < cells->count; i++) {
        const struct slice cell = slice_of(cells->at[i]);
        const size_t width = widths[i % COLUMNS];

        display_shorten(&display, cell, width, false, out);
        if ((i + 1) % COLUMNS == 0)
            buffer_add_byte(out, '\n');
        else
            buffer_printf(out, "%*s", (int)(width - display_width(cell)), "");
    }
}

static bool print_table(const struct running *running)
{
    AUTO_LIST struct list cells = {0};
    AUTO_BUFFER struct buffer out = {0};

    for (size_t i = 0; i < COLUMNS; i++)
        list_add(&cells, slice_of(headings[i]));
    for (size_t i = 0; i < json_array_size(running->all); i++)
        add_row(&cells, json_array_get(running->all, i), running->policy->places.home);
    if (json_array_size(running->all) == 0)
        buffer_add_text(&out, "No sandbox is running.\n");
    else if (!cells.failed)
        add_table(&cells, &out);
    (void)fputs(buffer_text(&out), stdout);
    return !cells.failed && !out.failed;
}

/* One object a line, like the log. */
static bool print_json(const struct running *running)
{
    for (size_t i = 0; i < json_array_size(running->all); i++) {
        char *line = json_dumps(json_array_get(running->all, i), JSON_COMPACT | JSON_ENSURE_ASCII);

        if (line == NULL)
            return false;
        (void)puts(line);
        free(line);
    }
    return true;
}

static int ps_main(const struct arguments *arguments)
{
    AUTO_RUNNING struct running running = {.folder = -1};
    struct fault fault;

    if (running_find(&running, arguments, &fault) &&
        ((arguments_has(arguments, "json") ? print_json : print_table)(&running) ||
         fault_memory(&fault)))
        return STATUS_OK;
    fault_say("%s", fault.text);
    return STATUS_FAILED;
}

const struct command cmd_ps = {
    .name = "ps",
    .summary = "list your running sandboxes",
    .details =
        "PORTS has each published port, as PORT or HOST_PORT:PORT. One in brackets has a\n"
        "server inside, which \"postern publish\" would let you reach. REFUSED counts refused\n"
        "requests, and WAITING the questions that \"postern review\" can answer.\n",
    .flags =
        (const struct flag[]){
            {"json", NULL, "one JSON object for each sandbox, one a line"},
            {0},
        },
    .main = ps_main,
};
