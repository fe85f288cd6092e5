/* Tells the model that it is confined, at the end of the user's own instructions to the agent. */
#include <errno.h>
#include <string.h>

#include "launcher/workspace/agents/state.h"

#define NOTICE_START "\n<!-- postern -->\n"
#define NOTICE_END "<!-- /postern -->\n"

static const char notice[] =
    "# You are running inside postern\n"
    "postern is a sandbox that the user chose. You can write to the workspace and a private home, "
    "and reach only the hosts that the user allows. A refused host shows as HTTP 403, a failed "
    "CONNECT or a name that does not resolve. A refused file shows as missing, read-only or "
    "\"Permission denied\". Do not try to get round a refusal. Instead:\n"
    "- `postern log` lists what was refused, with the line that would allow it.\n"
    "- `postern check HOST`, `postern check --read PATH` and `postern check --write PATH` say what "
    "is allowed, and why.\n"
    "- `postern escalate -- COMMAND...` asks the user to run one command outside.\n"
    "Only the user can allow more: tell them what you need, and that line. If a sandbox of your "
    "own keeps these commands from reaching postern, ask to run them without it.\n";

/* Takes out the notice that an earlier launch put there, and keeps what was added after it. */
static void add_without_notice(struct slice text, struct buffer *out)
{
    const char *start = memmem(text.at, text.length, NOTICE_START, strlen(NOTICE_START));
    const struct slice rest =
        slice_skip(text, start != NULL ? (size_t)(start - text.at) : text.length);
    const char *end = memmem(rest.at, rest.length, NOTICE_END, strlen(NOTICE_END));

    if (end == NULL) {
        buffer_add(out, text);
        return;
    }
    buffer_add(out, (struct slice){text.at, text.length - rest.length});
    buffer_add(out, slice_skip(rest, (size_t)(end - rest.at) + strlen(NOTICE_END)));
}

static bool add_notice(struct agent_state *state, const char *inner, bool may_create)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer wanted = {0};

    if (!state_read(state->root, inner, &text)) {
        if (!may_create)
            return true;
        state_move_aside(state, inner, "cannot be read");
        buffer_truncate(&text, 0);
    }
    add_without_notice(buffer_slice(&text), &wanted);
    buffer_printf(&wanted, NOTICE_START "%s" NOTICE_END, notice);
    errno = ENOMEM;
    return !wanted.failed && (strcmp(buffer_text(&text), wanted.at) == 0 ||
                              setup_rewrite(state, inner, buffer_slice(&wanted)));
}

bool notice_add(struct agent_state *state, struct fault *fault)
{
    const struct items *files = &state->agent->notice;
    char inner[PATH_MAX];

    for (size_t i = 0; i < files->count; i++)
        if (!state_inner_path(state, slice_of(files->at[i].text), inner) ||
            !add_notice(state, inner, i + 1 == files->count))
            return fault_errno(fault, "cannot write %s in %s", files->at[i].text, state->root_path);
    return true;
}
