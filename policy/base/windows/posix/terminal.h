/* What <sys/ioctl.h> and <termios.h> declare, for a console. */
#pragma once

#define STDIN_FILENO 0
#define STDOUT_FILENO 1
#define STDERR_FILENO 2

struct termios {
    DWORD mode;
};

struct winsize {
    unsigned short ws_row, ws_col;
};

#define TCIFLUSH 0
#define TIOCGWINSZ 0x5413
int tcflush(int fd, int queue);
int ioctl(int fd, unsigned request, struct winsize *size);

/*
 * What goes to a console through stdio becomes UTF-16. No stream adds a carriage return. The name
 * gnu_printf also makes format(printf, ...) check for C99's formats, and not for Microsoft's.
 */
#define printf gnu_printf
#define fprintf posix_fprintf
#define fputs posix_fputs
#define fputc posix_fputc
#define fwrite posix_fwrite
#define fdopen posix_fdopen
#undef fileno
#define fileno posix_fileno
#undef putchar
#define putchar(byte) fputc(byte, stdout)
#define puts(text) printf("%s\n", text)

int printf(const char *format, ...) __attribute__((format(printf, 1, 2)));
int fprintf(FILE *stream, const char *format, ...) __attribute__((format(printf, 2, 3)));
int fputs(const char *text, FILE *stream);
int fputc(int byte, FILE *stream);
size_t fwrite(const void *items, size_t size, size_t count, FILE *stream);
FILE *fdopen(int fd, const char *mode);
int fileno(FILE *stream);
ssize_t getline(char **line, size_t *capacity, FILE *stream);
