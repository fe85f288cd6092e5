#include "launcher/terminal/terminal.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/terminal/alert.h"
#include "launcher/terminal/device.h"
#include "launcher/terminal/pump.h"
#include "launcher/terminal/screen.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

enum {
    /*
     * No signal tells a running job that it was brought to the foreground, so postern polls for
     * that.
     */
    FOREGROUND_POLL_MS = 100,
    REDRAW_MS = 50,
    DETACH_FLUSHES_MAX = 64,
    DEFAULT_ROWS = 24,
    DEFAULT_COLUMNS = 80,
};

/*
 * With a terminal for both input and output the command is interactive: the real terminal is made
 * raw, and the sandbox's does the echoing and the signals. In a pipeline the real one is left as it
 * is, and whole lines are passed on unless another program has set it up for itself.
 */
struct terminal {
    struct event_base *base;
    struct device device;
    struct sandbox_terminal wanted;
    bool is_shared;
    bool is_interactive;
    int master; /* -1 while nothing is relayed */
    struct pump *input, *output;
    struct event *tick;
    struct screen screen;
    bool has_page;
    bool is_suspended;
    bool has_hung_up;
};

static bool command_reads_keys(const struct terminal *terminal)
{
    struct termios modes;

    return tcgetattr(terminal->master, &modes) == 0 && !(modes.c_lflag & ICANON);
}

static void tick_after(struct terminal *terminal, int64_t ms)
{
    if (!loop_timer(terminal->tick, ms))
        terminal->has_hung_up = true;
}

static bool may_read(void *context)
{
    struct terminal *terminal = context;
    const bool *streams = terminal->wanted.streams;
    bool may;

    if (terminal->is_interactive)
        may = terminal->device.is_raw && device_in_foreground(&terminal->device);
    else
        may = device_is_free(&terminal->device) &&
              (streams[STDIN_FILENO] || (streams[STDOUT_FILENO] && command_reads_keys(terminal)));
    if (!may)
        tick_after(terminal, FOREGROUND_POLL_MS);
    return may;
}

static void on_input_end(void *context, bool sink_failed)
{
    struct terminal *terminal = context;
    const cc_t end_of_file = terminal->wanted.modes.c_cc[VEOF];

    /* On a live terminal that is not raw, an empty read is Ctrl-D. */
    if (device_has_hung_up(&terminal->device) ||
        (!sink_failed && device_is_free(&terminal->device) &&
         write(terminal->master, &end_of_file, 1) == 1))
        tick_after(terminal, 0);
}

static void on_output(void *context, struct slice bytes)
{
    screen_follow(&((struct terminal *)context)->screen, bytes);
}

static void on_output_end(void *context, bool sink_failed)
{
    struct terminal *terminal = context;

    if (sink_failed) {
        terminal->has_hung_up = true;
        tick_after(terminal, 0);
    }
}

static void relay(struct terminal *terminal)
{
    if (terminal->master < 0 || terminal->has_page)
        return;
    pump_start(terminal->output);
    if (terminal->has_hung_up || terminal->is_suspended)
        return;
    if (terminal->is_interactive && device_in_foreground(&terminal->device))
        (void)device_make_raw(&terminal->device);
    if (may_read(terminal))
        pump_start(terminal->input);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct terminal *terminal = context;

    (void)fd;
    (void)what;
    /* Closing the master hangs up the sandbox's terminal too, or a read there would never end. */
    terminal->has_hung_up |= device_has_hung_up(&terminal->device);
    if (terminal->has_hung_up)
        terminal_detach(terminal);
    terminal_resize(terminal);
    relay(terminal);
}

struct terminal *terminal_new(struct event_base *base)
{
    struct terminal *terminal = calloc(1, sizeof(*terminal));

    if (terminal != NULL)
        *terminal = (struct terminal){.base = base, .device.fd = -1, .master = -1};
    return terminal;
}

static void choose_modes(struct terminal *terminal)
{
    struct termios *modes = &terminal->wanted.modes;

    /*
     * The current modes may be those of a shell's line editor or of another program, so the command
     * gets the usual ones.
     */
    if (!device_is_free(&terminal->device)) {
        modes->c_iflag |= ICRNL;
        modes->c_oflag |= OPOST | ONLCR;
        modes->c_lflag |= ICANON | ECHO | ISIG | IEXTEN;
    } else if (!terminal->is_interactive) {
        modes->c_oflag &= ~(tcflag_t)OPOST;
    }
    if (!terminal->is_interactive)
        modes->c_lflag &= ~(tcflag_t)ECHO;
}

static bool is_piped(int stream)
{
    struct stat status;

    return fstat(stream, &status) != 0 || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
}

bool terminal_prepare(struct terminal *terminal, const struct sandbox_terminal **wanted,
                      struct fault *fault)
{
    static const int preferred[] = {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO};
    bool *streams = terminal->wanted.streams;
    int chosen = -1;

    *wanted = NULL;
    terminal->is_shared = is_piped(STDOUT_FILENO) || is_piped(STDERR_FILENO);
    for (size_t i = 0; i < COUNT_OF(preferred); i++) {
        streams[preferred[i]] = isatty(preferred[i]) == 1;
        if (streams[preferred[i]] && chosen < 0)
            chosen = preferred[i];
    }
    if (chosen < 0)
        return true;
    if (!device_open(&terminal->device, chosen) ||
        tcgetattr(terminal->device.fd, &terminal->wanted.modes) != 0 ||
        ioctl(terminal->device.fd, TIOCGWINSZ, &terminal->wanted.size) != 0)
        return fault_errno(fault, "cannot open the terminal");
    terminal->is_interactive = streams[STDIN_FILENO] && streams[STDOUT_FILENO];
    choose_modes(terminal);
    *wanted = &terminal->wanted;
    return true;
}

bool terminal_attach(struct terminal *terminal, int master, struct fault *fault)
{
    AUTO_CLOSE int owned = master;

    if (master < 0)
        return true;
    if (evutil_make_socket_nonblocking(master) != 0)
        return fault_errno(fault, "cannot set up the sandbox's terminal");
    terminal->tick = evtimer_new(terminal->base, on_tick, terminal);
    terminal->input = pump_new(terminal->base, terminal->device.fd, master,
                               (struct pump_hooks){terminal, may_read, NULL, on_input_end});
    terminal->output = pump_new(terminal->base, master, terminal->device.fd,
                                (struct pump_hooks){terminal, NULL, on_output, on_output_end});
    if (terminal->tick == NULL || terminal->input == NULL || terminal->output == NULL)
        return fault_memory(fault);
    terminal->master = storage_take(&owned);
    relay(terminal);
    return true;
}

static bool send_modes(struct terminal *terminal,
                       void (*describe)(const struct screen *screen, struct buffer *out))
{
    AUTO_BUFFER struct buffer text = {0};

    describe(&terminal->screen, &text);
    return !text.failed && device_write(&terminal->device, buffer_slice(&text));
}

void terminal_suspend(struct terminal *terminal)
{
    if (terminal->master < 0 || terminal->is_suspended)
        return;
    terminal_close_page(terminal);
    for (size_t i = 0; i < DETACH_FLUSHES_MAX && !pump_flush(terminal->output); i++)
        if (!device_write(&terminal->device, pump_take(terminal->output)))
            break;
    (void)send_modes(terminal, screen_undo);
    pump_stop(terminal->input);
    device_restore(&terminal->device);
    terminal->is_suspended = true;
}

void terminal_resume(struct terminal *terminal)
{
    if (terminal->is_suspended && device_in_foreground(&terminal->device))
        (void)send_modes(terminal, screen_redo);
    terminal->is_suspended = false;
    terminal_resize(terminal);
    relay(terminal);
}

void terminal_detach(struct terminal *terminal)
{
    terminal_suspend(terminal);
    pump_free(terminal->input);
    pump_free(terminal->output);
    loop_drop(&terminal->tick);
    terminal->input = terminal->output = NULL;
    storage_close(&terminal->master);
}

/* The kernel signals the sandbox's foreground job when the size really changes. */
static void copy_size(const struct terminal *terminal, unsigned short fewer_columns)
{
    struct winsize size;

    if (terminal->master < 0 || ioctl(terminal->device.fd, TIOCGWINSZ, &size) != 0)
        return;
    if (size.ws_col > fewer_columns)
        size.ws_col = (unsigned short)(size.ws_col - fewer_columns);
    (void)ioctl(terminal->master, TIOCSWINSZ, &size);
}

void terminal_resize(struct terminal *terminal)
{
    copy_size(terminal, 0);
}

bool terminal_is_busy(struct terminal *terminal)
{
    return terminal->has_page ||
           (terminal->wanted.streams[STDERR_FILENO] && terminal->master >= 0 &&
            !terminal->has_hung_up &&
            (!pump_flush(terminal->output) || terminal->screen.state != SCREEN_TEXT ||
             screen_is_alternate(&terminal->screen) || command_reads_keys(terminal)));
}

enum terminal_insertion terminal_insert(struct terminal *terminal, struct slice line)
{
    AUTO_BUFFER struct buffer text = {0};
    const bool is_relayed = terminal->master >= 0;

    if (terminal_is_busy(terminal))
        return TERMINAL_BUSY;
    if (!terminal->wanted.streams[STDERR_FILENO] || terminal->has_hung_up)
        return TERMINAL_NOT_SHARED;
    if (!device_has_room(&terminal->device))
        return is_relayed ? TERMINAL_BUSY : TERMINAL_NOT_SHARED;

    const char *newline = terminal->device.is_raw ? "\r\n" : "\n";
    buffer_printf(&text, "%s%.*s%s", terminal->screen.within_line ? newline : "", SLICE_ARGS(line),
                  newline);
    terminal->screen.within_line = false;
    return device_write(&terminal->device, buffer_slice(&text)) ? TERMINAL_WRITTEN
                                                                : TERMINAL_NOT_SHARED;
}

bool terminal_alert(struct terminal *terminal, const char *text)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct device *device = &terminal->device;
    struct termios modes;

    if (terminal->has_hung_up || (device->fd < 0 && !device_open(device, -1)))
        return true;
    /* With TOSTOP, a write from the background would stop the run. */
    if (!device_has_room(device) || tcgetattr(device->fd, &modes) != 0 ||
        ((modes.c_lflag & TOSTOP) && !device_in_foreground(device)))
        return false;
    /* It must not land in the middle of one of the command's escape sequences. */
    if (terminal->master >= 0 && !terminal->has_page &&
        (!pump_flush(terminal->output) || terminal->screen.state != SCREEN_TEXT))
        return false;
    alert_format(text, &bytes);
    return !bytes.failed && device_write(device, buffer_slice(&bytes));
}

bool terminal_is_interactive(const struct terminal *terminal)
{
    return terminal->is_interactive;
}

bool terminal_is_shared(const struct terminal *terminal)
{
    return terminal->is_shared;
}

bool terminal_page_size(struct terminal *terminal, struct winsize *size)
{
    struct device *device = &terminal->device;

    if (terminal->has_hung_up || (device->fd < 0 && !device_open(device, -1)))
        return false;
    if (!(device->is_raw ? device_in_foreground(device) : device_is_free(device)))
        return false;
    if (ioctl(device->fd, TIOCGWINSZ, size) != 0 || size->ws_row == 0 || size->ws_col == 0)
        *size = (struct winsize){.ws_row = DEFAULT_ROWS, .ws_col = DEFAULT_COLUMNS};
    return true;
}

int terminal_open_page(struct terminal *terminal)
{
    if (terminal->master >= 0) {
        (void)pump_flush(terminal->output);
        (void)device_write(&terminal->device, pump_take(terminal->output));
        pump_stop(terminal->output);
        pump_stop(terminal->input);
    }
    terminal->has_page = true;
    if (device_make_raw(&terminal->device) && send_modes(terminal, screen_open_page) &&
        tcflush(terminal->device.fd, TCIFLUSH) == 0)
        return terminal->device.fd;
    terminal_close_page(terminal);
    return -1;
}

bool terminal_write_page(struct terminal *terminal, struct slice text)
{
    return terminal->has_page && device_write(&terminal->device, text);
}

void terminal_close_page(struct terminal *terminal)
{
    if (!terminal->has_page)
        return;
    terminal->has_page = false;
    (void)send_modes(terminal, screen_close_page);
    if (!terminal->is_interactive)
        device_restore(&terminal->device);
    relay(terminal);

    /*
     * The prompt overwrote a full-screen program's display. Changing the size for a moment makes
     * the program redraw it.
     */
    if (terminal->master >= 0 && screen_is_alternate(&terminal->screen)) {
        copy_size(terminal, 1);
        tick_after(terminal, REDRAW_MS);
    }
}

void terminal_free(struct terminal *terminal)
{
    if (terminal == NULL)
        return;
    terminal_detach(terminal);
    device_close(&terminal->device);
    free(terminal);
}
