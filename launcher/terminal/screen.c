#include "launcher/terminal/screen.h"

enum {
    BELL = 0x07,
    CANCEL = 0x18,
    SUBSTITUTE = 0x1a,
    ESCAPE = 0x1b,
    MODE_NUMBER_MAX = 9999
};

/* The DEC private modes that must be put back after a prompt, or after the program is killed. */
static const struct mode {
    unsigned number;
    bool normally_set;
    bool is_alternate_screen;
} modes[] = {
    {1049, false, true},  {1047, false, true},
    {47, false, true},    {1, false, false}, /* cursor keys */
    {25, true, false},                       /* the cursor is shown */
    {1000, false, false},                    /* this and the next three: mouse reports */
    {1002, false, false}, {1003, false, false},
    {1006, false, false}, {1004, false, false}, /* focus reports */
    {2004, false, false},                       /* bracketed paste */
    {9001, false, false},                       /* Windows' own coding of keys */
};

/* Ends any sequence or string that the program left open, which would swallow our text. */
#define END_SEQUENCE "\x18\x1b\\"

static void note_modes(struct screen *screen, bool set)
{
    struct slice rest = {screen->parameters, screen->parameter_length};
    struct slice word;
    uint64_t number;

    if (!slice_starts(rest, "?"))
        return;
    for (rest = slice_skip(rest, 1); rest.length > 0;) {
        (void)slice_cut(&rest, ';', &word);
        if (!slice_number(word, MODE_NUMBER_MAX, &number))
            continue;
        for (size_t i = 0; i < COUNT_OF(modes); i++) {
            if (modes[i].number == number && set != modes[i].normally_set)
                screen->changed_modes |= 1U << i;
            else if (modes[i].number == number)
                screen->changed_modes &= ~(1U << i);
        }
    }
}

static enum screen_state follow_escape(struct screen *screen, char byte)
{
    switch (byte) {
    case '[':
        screen->parameter_length = 0;
        return SCREEN_CONTROL;
    case ']':
    case 'P':
    case 'X':
    case '^':
    case '_':
        return SCREEN_STRING;
    case 'c':
        screen->changed_modes = 0;
        return SCREEN_TEXT;
    default:
        return byte >= ' ' && byte <= '/' ? SCREEN_ESCAPE : SCREEN_TEXT;
    }
}

static enum screen_state follow_control(struct screen *screen, char byte)
{
    if (byte == 'h' || byte == 'l')
        note_modes(screen, byte == 'h');
    if (byte >= '@' && byte <= '~')
        return SCREEN_TEXT;
    if (screen->parameter_length < sizeof(screen->parameters))
        screen->parameters[screen->parameter_length++] = byte;
    return SCREEN_CONTROL;
}

void screen_follow(struct screen *screen, struct slice output)
{
    for (size_t i = 0; i < output.length; i++) {
        const char byte = output.at[i];

        if (byte == ESCAPE)
            screen->state = SCREEN_ESCAPE;
        else if (byte == CANCEL || byte == SUBSTITUTE ||
                 (byte == BELL && screen->state == SCREEN_STRING))
            screen->state = SCREEN_TEXT;
        else if (screen->state == SCREEN_ESCAPE)
            screen->state = follow_escape(screen, byte);
        else if (screen->state == SCREEN_CONTROL)
            screen->state = follow_control(screen, byte);
        else if (screen->state == SCREEN_TEXT && (byte == '\n' || (unsigned char)byte >= ' '))
            screen->within_line = byte != '\n';
    }
}

static bool is_changed(const struct screen *screen, size_t row)
{
    return (screen->changed_modes & 1U << row) != 0;
}

bool screen_is_alternate(const struct screen *screen)
{
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (modes[i].is_alternate_screen && is_changed(screen, i))
            return true;
    return false;
}

static void add_changed_modes(const struct screen *screen, bool normal, struct buffer *out)
{
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (is_changed(screen, i))
            buffer_printf(out, "\x1b[?%u%c", modes[i].number,
                          modes[i].normally_set == normal ? 'h' : 'l');
}

void screen_undo(const struct screen *screen, struct buffer *out)
{
    if (screen->state != SCREEN_TEXT)
        buffer_add_text(out, END_SEQUENCE);
    add_changed_modes(screen, true, out);
}

void screen_redo(const struct screen *screen, struct buffer *out)
{
    add_changed_modes(screen, false, out);
}

void screen_open_page(const struct screen *screen, struct buffer *out)
{
    /*
     * The program can trick screen_follow about the terminal's state, so every mode that affects
     * how the prompt looks is set explicitly.
     */
    buffer_add_text(out, END_SEQUENCE "\x1b<\x1b[4i"); /* leave VT52 and printer modes */
    add_changed_modes(screen, true, out);
    buffer_add_text(out, "\x1b[?2026l\x1b[?1049h"       /* draw at once, on the spare screen */
                         "\x1b[>0u"                     /* push plain keys */
                         "\x1b[0m\x1b(B\x0f"            /* plain ASCII text */
                         "\x1b]110\x1b\\\x1b]111\x1b\\" /* the user's own two colours */
                         "\x1b[?6l\x1b[?69l\x1b[r"      /* no margins */
                         "\x1b[4l\x1b[?7h\x1b[?25h"     /* overwrite, wrap, show the cursor */
                         "\x1b[H\x1b[2J");
}

void screen_close_page(const struct screen *screen, struct buffer *out)
{
    buffer_add_text(out, "\x1b[<u\x1b[H\x1b[2J\x1b[?1049l");
    screen_redo(screen, out);
}
