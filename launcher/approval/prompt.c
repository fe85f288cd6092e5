#include "launcher/approval/prompt.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "policy/base/loop.h"

enum {
    CODE_DIGITS = 4,
    CODE_SIZE = CODE_DIGITS + 1 + TARGET_TEXT_SIZE,
    TRIES_MAX = 3,
    KEY_INTERRUPT = 0x03,
    KEY_END_OF_FILE = 0x04,
    KEY_BACKSPACE = 0x08,
    KEY_ERASE_LINE = 0x15,
    KEY_DELETE = 0x7f,
};

struct prompt {
    struct terminal *terminal;
    const struct question *question;
    struct prompt_events events;
    struct event *keys;
    char code[CODE_SIZE]; /* what must follow the letter of a yes */
    char typed[1 + CODE_SIZE];
    size_t typed_length;
    unsigned wrong_tries;
};

static bool make_code(struct prompt *prompt)
{
    uint8_t random[CODE_DIGITS];

    if (getentropy(random, sizeof(random)) != 0)
        return false;
    for (size_t i = 0; i < CODE_DIGITS; i++)
        prompt->code[i] = (char)('2' + random[i] % 8); /* 0 and 1 look like letters */
    prompt->code[CODE_DIGITS] = '\0';

    /* Through a pipeline the command could paint over the host's name, so the answer repeats it. */
    if (terminal_is_shared(prompt->terminal))
        (void)snprintf(prompt->code + CODE_DIGITS, sizeof(prompt->code) - CODE_DIGITS, " %s",
                       prompt->question->subject);
    return true;
}

/* "never" is written to the user's file, so like a yes it must not come from a stray key. */
static bool needs_code(enum choice choice)
{
    return choice_is_yes(choice) || choice == CHOICE_NEVER;
}

static void add_choice(const struct prompt *prompt, enum choice choice, const char *prefix,
                       struct buffer *page)
{
    if (prompt->question->offered[choice])
        buffer_printf(page, "  %c%-*s   %s%s\n", choice_letter(choice), (int)strlen(prompt->code),
                      needs_code(choice) ? prompt->code : "", prefix, choice_label(choice));
}

static void compose(const struct prompt *prompt, struct buffer *page)
{
    buffer_printf(page, "postern asks:\n\n%s\n", prompt->question->text);
    for (enum choice each = CHOICE_ONCE; each < CHOICE_COUNT; each++)
        if (choice_is_yes(each))
            add_choice(prompt, each, "yes, ", page);
    add_choice(prompt, CHOICE_NO, "", page);
    add_choice(prompt, CHOICE_NOT_THIS_RUN, "no, ", page);
    add_choice(prompt, CHOICE_NEVER, "no, ", page);
    buffer_printf(page, "\n%sType your answer, then Enter: ",
                  prompt->wrong_tries > 0 ? "That was none of them. " : "");
}

/* Counts bytes as columns. That can only overestimate, so a page that passes does fit. */
static bool fits(struct slice page, const struct winsize *size)
{
    struct slice line;
    size_t rows = 1; /* for the answer to wrap into */

    while (page.length > 0) {
        (void)slice_cut(&page, '\n', &line);
        rows += 1 + line.length / size->ws_col;
    }
    return rows <= size->ws_row;
}

static bool draw(struct prompt *prompt)
{
    AUTO_BUFFER struct buffer page = {0};
    AUTO_BUFFER struct buffer raw = {0};
    struct slice line;

    compose(prompt, &page);
    buffer_add_text(&raw, "\x1b[H\x1b[2J");
    for (struct slice rest = buffer_slice(&page); rest.length > 0;) {
        const bool is_ended = slice_cut(&rest, '\n', &line);
        buffer_printf(&raw, "%.*s%s", SLICE_ARGS(line), is_ended ? "\r\n" : "");
    }
    buffer_add(&raw, (struct slice){prompt->typed, prompt->typed_length});
    return !page.failed && !raw.failed && terminal_write_page(prompt->terminal, buffer_slice(&raw));
}

/* True, with the choice, once there is nothing more to ask. */
static bool judge_line(struct prompt *prompt, enum choice *choice)
{
    const struct slice line = slice_trim((struct slice){prompt->typed, prompt->typed_length});
    enum choice chosen;

    prompt->typed_length = 0;
    *choice = CHOICE_NO;
    if (slice_is_nocase(line, "no"))
        return true;
    if (line.length > 0 && question_choose(prompt->question, line.at[0], &chosen) &&
        (slice_is(slice_trim(slice_skip(line, 1)), prompt->code) ||
         (line.length == 1 && !needs_code(chosen)))) {
        *choice = chosen;
        return true;
    }
    return ++prompt->wrong_tries >= TRIES_MAX || !make_code(prompt);
}

static void edit_line(struct prompt *prompt, char key)
{
    if ((key == KEY_BACKSPACE || key == KEY_DELETE) && prompt->typed_length > 0)
        prompt->typed_length--;
    else if (key == KEY_ERASE_LINE)
        prompt->typed_length = 0;
    else if (key >= ' ' && key <= '~' && prompt->typed_length < sizeof(prompt->typed))
        prompt->typed[prompt->typed_length++] = key;
}

static void on_keys(evutil_socket_t fd, short what, void *context)
{
    struct prompt *prompt = context;
    enum choice choice;
    char keys[256];

    (void)what;
    const ssize_t count = read(fd, keys, sizeof(keys));
    bool is_interrupted = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);

    for (ssize_t i = 0; i < count && !is_interrupted; i++) {
        is_interrupted = keys[i] == KEY_INTERRUPT || keys[i] == KEY_END_OF_FILE;
        if (keys[i] != '\r' && keys[i] != '\n') {
            edit_line(prompt, keys[i]);
        } else if (judge_line(prompt, &choice)) {
            prompt->events.on_choice(prompt->events.context, choice);
            return;
        }
    }
    if (is_interrupted || !draw(prompt))
        prompt->events.on_interrupt(prompt->events.context);
}

static bool show(struct prompt *prompt, struct event_base *base)
{
    AUTO_BUFFER struct buffer page = {0};
    struct winsize size;

    if (prompt->question->is_escalation && terminal_is_shared(prompt->terminal))
        return false;
    if (!terminal_page_size(prompt->terminal, &size) || !make_code(prompt))
        return false;
    compose(prompt, &page);
    if (page.failed || !fits(buffer_slice(&page), &size))
        return false;

    const int fd = terminal_open_page(prompt->terminal);
    if (fd < 0)
        return false;
    prompt->keys = loop_watch(base, fd, EV_READ, on_keys, prompt);
    return prompt->keys != NULL && draw(prompt);
}

struct prompt *prompt_open(struct event_base *base, struct terminal *terminal,
                           const struct question *question, struct prompt_events events)
{
    struct prompt *prompt = calloc(1, sizeof(*prompt));

    if (prompt == NULL)
        return NULL;
    *prompt = (struct prompt){.terminal = terminal, .question = question, .events = events};
    if (show(prompt, base))
        return prompt;
    prompt_close(prompt);
    return NULL;
}

void prompt_close(struct prompt *prompt)
{
    if (prompt == NULL)
        return;
    loop_drop(&prompt->keys);
    terminal_close_page(prompt->terminal);
    free(prompt);
}
