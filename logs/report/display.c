#include "logs/report/display.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    WIDTH_MIN = 20
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value != NULL ? value : "";
}

struct display display_of_output(void)
{
    static const char *const locales[] = {"LANG", "LC_CTYPE", "LC_ALL"};
    const bool is_terminal = isatty(STDOUT_FILENO) == 1;
    struct display display = {.unicode = true};
    struct winsize size = {0};
    uint64_t columns = 0;

    display.colour =
        is_terminal && variable("NO_COLOR")[0] == '\0' && strcmp(variable("TERM"), "dumb") != 0;
    if (is_terminal && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        display.width = size.ws_col;
    else if (slice_number(slice_of(variable("COLUMNS")), UINT16_MAX, &columns))
        display.width = (size_t)columns;
    if (display.width > 0 && display.width < WIDTH_MIN)
        display.width = WIDTH_MIN;
    for (size_t i = 0; i < COUNT_OF(locales); i++)
        if (variable(locales[i])[0] != '\0')
            display.unicode = strcasestr(variable(locales[i]), "utf") != NULL;
    return display;
}

/* The columns of the character that a byte begins. From U+3000 up, most take two. */
static size_t byte_width(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80 ? 0 : 1U + ((uint8_t)byte >= 0xe3);
}

size_t display_width(struct slice text)
{
    size_t width = 0;

    for (size_t i = 0; i < text.length; i++)
        width += byte_width(text.at[i]);
    return width;
}

static struct slice start_of(struct slice text, size_t width)
{
    size_t length = 0;

    for (; length < text.length && byte_width(text.at[length]) <= width; length++)
        width -= byte_width(text.at[length]);
    return (struct slice){text.at, length};
}

void display_paint(const struct display *display, const char *colour, struct slice text,
                   struct buffer *out)
{
    if (display->colour && colour != NULL)
        buffer_printf(out, "\x1b[%sm%.*s\x1b[0m", colour, SLICE_ARGS(text));
    else
        buffer_add(out, text);
}

void display_wrap(const struct display *display, const char *colour, struct slice text,
                  size_t indent, struct buffer *out)
{
    while (text.length > 0) {
        struct slice line = display->width > 0 ? start_of(text, display->width - indent) : text;
        const char *blank = memrchr(line.at, ' ', line.length);
        if (line.length < text.length && blank != NULL &&
            blank - line.at > (ptrdiff_t)strlen("allow = "))
            line.length = (size_t)(blank - line.at);
        display_paint(display, colour, line, out);
        text = slice_trim(slice_skip(text, line.length));
        buffer_printf(out, "\n%*s", text.length > 0 ? (int)indent : 0, "");
    }
}

void display_shorten(const struct display *display, struct slice text, size_t width, bool keep_end,
                     struct buffer *out)
{
    const char *mark = display->unicode ? "\u2026" : "~";
    const size_t whole = display_width(text);

    if (whole <= width) {
        buffer_add(out, text);
    } else if (keep_end) {
        buffer_add_text(out, mark);
        buffer_add(out, slice_skip(text, start_of(text, whole - width + 2).length));
    } else {
        buffer_add(out, start_of(text, width - 1));
        buffer_add_text(out, mark);
    }
}
