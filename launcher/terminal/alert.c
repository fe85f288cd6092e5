#include "launcher/terminal/alert.h"

#include <stdlib.h>

/* Some terminals know both sequences and would notify twice, so only one is sent. */
static bool prefers_osc_777(void)
{
    const char *term = getenv("TERM");

    return getenv("VTE_VERSION") != NULL || getenv("KONSOLE_VERSION") != NULL ||
           (term != NULL && slice_starts(slice_of(term), "rxvt"));
}

void alert_format(const char *text, struct buffer *out)
{
    /* tmux acts on the bell itself, and passes on a sequence that is wrapped for it. */
    const bool in_tmux = getenv("TMUX") != NULL;

    buffer_add_text(out, in_tmux ? "\a\x1bPtmux;\x1b" : "\a");
    buffer_add_text(out, prefers_osc_777() ? "\x1b]777;notify;postern;" : "\x1b]9;postern: ");
    for (; *text != '\0'; text++)
        buffer_add_byte(out, (char)(*text >= ' ' && *text <= '~' && *text != ';' ? *text : '?'));
    buffer_add_text(out, in_tmux ? "\a\x1b\\" : "\a");
}
