/* What Windows' C library lacks for text, time, memory and patterns. */
#pragma once

#define strerror posix_strerror
const char *strerror(int error);

void *memmem(const void *bytes, size_t length, const void *wanted, size_t wanted_length);
char *stpcpy(char *out, const char *text);
char *strcasestr(const char *text, const char *wanted);
char *strndup(const char *text, size_t most);
int getentropy(void *out, size_t size);
#define be64toh __builtin_bswap64

struct tm *posix_gmtime_r(const time_t *seconds, struct tm *parts);
struct tm *posix_localtime_r(const time_t *seconds, struct tm *parts);
#define gmtime_r posix_gmtime_r
#define localtime_r posix_localtime_r
char *strptime(const char *text, const char *format, struct tm *parts); /* %Y %m %d %H %M %S */

/* Both ignore the case of letters, as the names of files and variables do. */
#define FNM_PATHNAME 1
#define FNM_PERIOD 4
#define FNM_LEADING_DIR 8
#define FNM_CASEFOLD 16
#define FNM_NOMATCH 1
int fnmatch(const char *pattern, const char *name, int flags);

#define GLOB_NOSPACE 1
#define GLOB_NOMATCH 3
typedef struct {
    size_t gl_pathc;
    char **gl_pathv;
} glob_t;
int glob(const char *pattern, int flags, void *unused, glob_t *found); /* an absolute pattern */
void globfree(glob_t *found);
