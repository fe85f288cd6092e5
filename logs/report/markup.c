#include "logs/report/markup.h"

void markup_add_text(struct buffer *out, struct slice text)
{
    AUTO_BUFFER struct buffer visible = {0};

    buffer_add_visible(&visible, text);
    out->failed |= visible.failed;
    for (size_t i = 0; i < visible.length; i++) {
        if (strchr("<>&\"'", visible.at[i]) != NULL)
            buffer_printf(out, "&#%d;", visible.at[i]);
        else
            buffer_add_byte(out, visible.at[i]);
    }
}

void markup_add_element(struct buffer *out, const char *tag, const char *class, struct slice text)
{
    buffer_printf(out, "<%s class=\"%s\">", tag, class);
    markup_add_text(out, text);
    buffer_printf(out, "</%s>", tag);
}
