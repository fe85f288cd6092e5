/*
 * The terminal on Windows. With a console for both input and output the command is interactive: it
 * gets a pseudo console, and the real one is made raw. Otherwise it gets pipes and files.
 *
 * A pseudo console draws at fixed places on what it believes the screen to hold. So no line can be
 * put between its own, and postern's lines wait until the command has ended. Prompts have a page.
 */
#include "launcher/terminal/terminal.h"

#include <poll.h>

#include "launcher/terminal/alert.h"
#include "launcher/terminal/keyboard_windows.h"
#include "launcher/terminal/pump.h"
#include "launcher/terminal/screen.h"
#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/pseudo_console.h"

enum {
    STEP = 16384,
    REDRAW_MS = 50,
    LAST_OUTPUT_MS = 2000,
};

struct terminal {
    struct event_base *base;
    struct sandbox_terminal wanted;
    bool is_interactive, is_shared;
    bool lends_input; /* the command reads lines from the console, so no prompt can */
    bool has_page;
    int display; /* the console's screen; -1 until it is needed */
    DWORD saved_mode;
    struct keyboard keyboard;
    int master; /* -1 while nothing is relayed */
    struct pump *input;
    struct event *output, *redraw;
    struct screen screen;
};

static bool open_display(struct terminal *terminal)
{
    if (terminal->display < 0)
        terminal->display = descriptor_adopt(CreateFileW(L"CONOUT$", GENERIC_READ | GENERIC_WRITE,
                                                         FILE_SHARE_READ | FILE_SHARE_WRITE, NULL,
                                                         OPEN_EXISTING, 0, NULL));
    return terminal->display >= 0;
}

static bool make_raw(struct terminal *terminal)
{
    HANDLE display = descriptor_handle(terminal->display);
    const DWORD added =
        ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING | DISABLE_NEWLINE_AUTO_RETURN;

    return GetConsoleMode(display, &terminal->saved_mode) && keyboard_open(&terminal->keyboard) &&
           SetConsoleMode(display, terminal->saved_mode | added);
}

static void restore(struct terminal *terminal)
{
    pump_free(terminal->input);
    terminal->input = NULL;
    if (terminal->keyboard.keys >= 0)
        (void)SetConsoleMode(descriptor_handle(terminal->display), terminal->saved_mode);
    keyboard_close(&terminal->keyboard);
}

static bool send_modes(struct terminal *terminal,
                       void (*describe)(const struct screen *screen, struct buffer *out))
{
    AUTO_BUFFER struct buffer text = {0};

    describe(&terminal->screen, &text);
    return !text.failed && storage_write_fd(terminal->display, buffer_slice(&text));
}

/* False at the end of the output. */
static bool show_output(struct terminal *terminal)
{
    char bytes[STEP];
    const ssize_t count = read(terminal->master, bytes, sizeof(bytes));

    if (count <= 0)
        return count < 0 && errno == EAGAIN;
    screen_follow(&terminal->screen, (struct slice){bytes, (size_t)count});
    /* If the console is gone, Windows is about to end postern. */
    (void)storage_write_fd(terminal->display, (struct slice){bytes, (size_t)count});
    return true;
}

static void on_output(evutil_socket_t fd, short what, void *context)
{
    struct terminal *terminal = context;

    (void)fd;
    (void)what;
    if (!show_output(terminal))
        (void)event_del(terminal->output);
}

static bool relay(struct terminal *terminal)
{
    if (!make_raw(terminal))
        return false;
    terminal->input =
        pump_new(terminal->base, terminal->keyboard.keys, terminal->master, (struct pump_hooks){0});
    if (terminal->input != NULL)
        pump_start(terminal->input);
    return terminal->input != NULL && event_add(terminal->output, NULL) == 0;
}

static void copy_size(const struct terminal *terminal, unsigned short fewer_columns)
{
    AUTO_BUFFER struct buffer typed = {0};
    struct winsize size;

    if (terminal->master < 0 || ioctl(terminal->display, TIOCGWINSZ, &size) != 0)
        return;
    if (size.ws_col > fewer_columns)
        size.ws_col = (unsigned short)(size.ws_col - fewer_columns);
    pseudo_console_add_resize(&typed, size);
    (void)storage_write_fd(terminal->master, buffer_slice(&typed));
}

void terminal_resize(struct terminal *terminal)
{
    copy_size(terminal, 0);
}

static void on_redraw(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    terminal_resize(context);
}

struct terminal *terminal_new(struct event_base *base)
{
    struct terminal *terminal = malloc(sizeof(*terminal));

    if (terminal != NULL)
        *terminal = (struct terminal){
            .base = base, .display = -1, .keyboard = KEYBOARD_CLOSED, .master = -1};
    return terminal;
}

static bool is_file(int stream)
{
    return GetFileType(descriptor_handle(stream)) == FILE_TYPE_DISK;
}

bool terminal_prepare(struct terminal *terminal, const struct sandbox_terminal **wanted,
                      struct fault *fault)
{
    bool *streams = terminal->wanted.streams;

    *wanted = NULL;
    terminal->is_interactive = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    terminal->lends_input = isatty(STDIN_FILENO) && !terminal->is_interactive;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        streams[fd] = terminal->is_interactive && isatty(fd);
        terminal->is_shared |= fd != STDIN_FILENO && !streams[fd] && !is_file(fd);
    }
    if (!terminal->is_interactive)
        return true;
    if (!open_display(terminal) ||
        ioctl(terminal->display, TIOCGWINSZ, &terminal->wanted.size) != 0)
        return fault_errno(fault, "cannot open the console");
    *wanted = &terminal->wanted;
    return true;
}

bool terminal_attach(struct terminal *terminal, int master, struct fault *fault)
{
    if (master < 0)
        return true;
    terminal->master = master;
    terminal->output = event_new(terminal->base, master, EV_READ | EV_PERSIST, on_output, terminal);
    terminal->redraw = evtimer_new(terminal->base, on_redraw, terminal);
    return (terminal->output != NULL && terminal->redraw != NULL &&
            fcntl(master, F_SETFL, O_NONBLOCK) == 0 && relay(terminal)) ||
           fault_set(fault, "cannot make the console raw: turn off \"Use legacy console\" in its "
                            "properties, or redirect the command's input");
}

void terminal_detach(struct terminal *terminal)
{
    const int64_t deadline = clock_now_ms() + clock_limit("TERMINAL", LAST_OUTPUT_MS);
    struct pollfd more = {.fd = terminal->master, .events = POLLIN};

    terminal_close_page(terminal);
    if (terminal->master < 0)
        return;
    for (int64_t left; (left = deadline - clock_now_ms()) > 0;)
        if (poll(&more, 1, (int)left) != 1 || !show_output(terminal))
            break;
    (void)send_modes(terminal, screen_undo);
    if (terminal->screen.within_line)
        (void)storage_write_fd(terminal->display, slice_of("\r\n"));
    restore(terminal);
    loop_drop(&terminal->output);
    loop_drop(&terminal->redraw);
    storage_close(&terminal->master);
}

bool terminal_is_interactive(const struct terminal *terminal)
{
    return terminal->is_interactive;
}

bool terminal_is_shared(const struct terminal *terminal)
{
    return terminal->is_shared;
}

bool terminal_is_busy(struct terminal *terminal)
{
    return terminal->has_page || (terminal->master >= 0 && terminal->wanted.streams[STDERR_FILENO]);
}

enum terminal_insertion terminal_insert(struct terminal *terminal, struct slice line)
{
    (void)line;
    return terminal_is_busy(terminal) ? TERMINAL_BUSY : TERMINAL_NOT_SHARED;
}

bool terminal_alert(struct terminal *terminal, const char *text)
{
    AUTO_BUFFER struct buffer bytes = {0};

    if (!open_display(terminal))
        return true;
    /* It must not land in the middle of one of the command's escape sequences. */
    if (!terminal->has_page && terminal->screen.state != SCREEN_TEXT)
        return false;
    alert_format(text, &bytes);
    return !bytes.failed && storage_write_fd(terminal->display, buffer_slice(&bytes));
}

/* A console that no standard stream leads to may be one that nobody sees. */
bool terminal_page_size(struct terminal *terminal, struct winsize *size)
{
    return !terminal->lends_input && (terminal->master >= 0 || isatty(STDERR_FILENO)) &&
           open_display(terminal) && ioctl(terminal->display, TIOCGWINSZ, size) == 0;
}

/* The keyboard is opened afresh, which drops what was typed ahead. */
int terminal_open_page(struct terminal *terminal)
{
    restore(terminal);
    if (terminal->master >= 0)
        (void)event_del(terminal->output);
    terminal->has_page = true;
    if (make_raw(terminal) && send_modes(terminal, screen_open_page))
        return terminal->keyboard.keys;
    terminal_close_page(terminal);
    return -1;
}

bool terminal_write_page(struct terminal *terminal, struct slice text)
{
    return terminal->has_page && storage_write_fd(terminal->display, text);
}

void terminal_close_page(struct terminal *terminal)
{
    if (!terminal->has_page)
        return;
    terminal->has_page = false;
    (void)send_modes(terminal, screen_close_page);
    restore(terminal);
    if (terminal->master < 0)
        return;
    /* Without a keyboard the command's output is still shown, and Ctrl-C still reaches it. */
    if (!relay(terminal))
        (void)event_add(terminal->output, NULL);
    /* The prompt overwrote a full-screen program's display, which a change of size redraws. */
    if (screen_is_alternate(&terminal->screen)) {
        copy_size(terminal, 1);
        (void)loop_timer(terminal->redraw, REDRAW_MS);
    }
}

void terminal_free(struct terminal *terminal)
{
    if (terminal == NULL)
        return;
    terminal_detach(terminal);
    storage_close(&terminal->display);
    free(terminal);
}
