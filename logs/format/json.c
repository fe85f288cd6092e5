#include "logs/format/json.h"

static bool needs_escape(char byte)
{
    return byte == '"' || byte == '\\' || (uint8_t)byte < 0x20 || byte == 0x7f;
}

/* Bytes that are broken or invisible as UTF-8 are spelled out, as \xNN. */
static void add_beyond_ascii(struct buffer *out, struct slice run)
{
    AUTO_BUFFER struct buffer visible = {0};
    struct slice part;

    buffer_add_visible(&visible, run);
    out->failed |= visible.failed;
    for (struct slice rest = buffer_slice(&visible); rest.length > 0;) {
        const bool at_backslash = slice_cut(&rest, '\\', &part);
        buffer_add(out, part);
        buffer_add_text(out, at_backslash ? "\\\\" : "");
    }
}

void jsonl_add_string(struct buffer *out, struct slice text)
{
    buffer_add_byte(out, '"');
    while (text.length > 0) {
        const char first = text.at[0];
        const bool beyond = (uint8_t)first >= 0x80;
        struct slice run = {text.at, 1};

        if (needs_escape(first)) {
            buffer_printf(out, first == '"' || first == '\\' ? "\\%c" : "\\u%04x", first);
        } else {
            while (run.length < text.length && !needs_escape(text.at[run.length]) &&
                   ((uint8_t)text.at[run.length] >= 0x80) == beyond)
                run.length++;
            (beyond ? add_beyond_ascii : buffer_add)(out, run);
        }
        text = slice_skip(text, run.length);
    }
    buffer_add_byte(out, '"');
}
