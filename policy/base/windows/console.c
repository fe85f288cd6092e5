#include "policy/base/windows/console.h"

#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/wide.h"

enum {
    WRITE_STEP = 4096,
    SEQUENCE_MAX = 4,
};

int isatty(int fd)
{
    DWORD mode;

    return GetFileType(descriptor_handle(fd)) == FILE_TYPE_CHAR &&
           GetConsoleMode(descriptor_handle(fd), &mode);
}

int tcflush(int fd, int queue)
{
    (void)queue;
    return FlushConsoleInputBuffer(descriptor_handle(fd)) ? 0 : wide_fail();
}

int ioctl(int fd, unsigned request, struct winsize *size)
{
    CONSOLE_SCREEN_BUFFER_INFO screen;

    errno = ENOTTY;
    if (request != TIOCGWINSZ || !GetConsoleScreenBufferInfo(descriptor_handle(fd), &screen))
        return -1;
    size->ws_row = (unsigned short)(screen.srWindow.Bottom - screen.srWindow.Top + 1);
    size->ws_col = (unsigned short)(screen.srWindow.Right - screen.srWindow.Left + 1);
    return 0;
}

/* How many bytes at the end are the start of a character, and not all of it. */
static size_t unfinished_length(const char *bytes, size_t length)
{
    for (size_t back = 1; back < SEQUENCE_MAX && back <= length; back++) {
        const uint8_t byte = (uint8_t)bytes[length - back];
        const size_t needed = byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1;
        if ((byte & 0xc0) != 0x80)
            return needed > back ? back : 0;
    }
    return 0;
}

ssize_t console_write_text(int fd, struct slice text)
{
    static _Thread_local char bytes[SEQUENCE_MAX + WRITE_STEP];
    static _Thread_local size_t held;
    const size_t taken = text.length < WRITE_STEP ? text.length : WRITE_STEP;
    wchar_t wide[COUNT_OF(bytes)];
    DWORD written;

    memcpy(bytes + held, text.at, taken);

    const size_t length = held + taken;
    held = unfinished_length(bytes, length);

    /* What is not UTF-8 becomes U+FFFD. */
    const int count =
        MultiByteToWideChar(CP_UTF8, 0, bytes, (int)(length - held), wide, COUNT_OF(wide));
    memmove(bytes, bytes + length - held, held);
    if (count > 0 && !WriteConsoleW(descriptor_handle(fd), wide, (DWORD)count, &written, NULL))
        return wide_fail();
    return (ssize_t)taken;
}

void console_prepare_streams(void)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        DWORD mode;
        (void)_setmode(fd, O_BINARY);
        if (GetConsoleMode(descriptor_handle(fd), &mode))
            (void)SetConsoleMode(descriptor_handle(fd), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
    (void)setvbuf(stderr, NULL, _IONBF, 0);
}

#undef fwrite
#undef fileno

size_t posix_fwrite(const void *items, size_t size, size_t count, FILE *stream)
{
    const int fd = stream == stdout ? STDOUT_FILENO : stream == stderr ? STDERR_FILENO : -1;

    if (fd < 0 || !isatty(fd))
        return fwrite(items, size, count, stream);
    return fflush(stream) == 0 && storage_write_fd(fd, (struct slice){items, size * count}) ? count
                                                                                            : 0;
}

int fputs(const char *text, FILE *stream)
{
    return posix_fwrite(text, 1, strlen(text), stream) == strlen(text) ? 0 : EOF;
}

int fputc(int byte, FILE *stream)
{
    return posix_fwrite(&(char){(char)byte}, 1, 1, stream) == 1 ? (unsigned char)byte : EOF;
}

__attribute__((format(printf, 2, 0))) static int print(FILE *stream, const char *format,
                                                       va_list values)
{
    char *text;
    const int length = vasprintf(&text, format, values);

    if (length < 0)
        return -1;

    const size_t written = posix_fwrite(text, 1, (size_t)length, stream);
    free(text);
    return written == (size_t)length ? length : -1;
}

int printf(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    const int length = print(stdout, format, values);
    va_end(values);
    return length;
}

int fprintf(FILE *stream, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    const int length = print(stream, format, values);
    va_end(values);
    return length;
}

/* The C library's own descriptor takes over a copy, so that a failure leaves `fd` open. */
FILE *fdopen(int fd, const char *mode)
{
    AUTO_CLOSE int copy = dup(fd);
    const int held = copy >= 0 ? _open_osfhandle(copy, O_BINARY) : -1;

    if (held < 0)
        return NULL;
    (void)storage_take(&copy);

    FILE *stream = _fdopen(held, mode[0] == 'r' ? "rb" : "wb");
    (void)(stream != NULL ? close(fd) : _close(held));
    return stream;
}

int posix_fileno(FILE *stream)
{
    return (int)_get_osfhandle(_fileno(stream));
}

ssize_t getline(char **line, size_t *capacity, FILE *stream)
{
    struct buffer text = {.at = *line, .capacity = *capacity};

    for (int byte = 0; byte != '\n' && !text.failed && (byte = getc(stream)) != EOF;)
        buffer_add_byte(&text, (char)byte);
    *line = text.at;
    *capacity = text.capacity;
    return text.failed || text.length == 0 ? -1 : (ssize_t)text.length;
}
