/* What posix/library.h declares, but for patterns. */
#include <bcrypt.h>

#include "policy/base/slice.h"

#undef strerror

const char *posix_strerror(int error)
{
    static const struct {
        int error;
        const char *text;
    } texts[] = {
        {EADDRINUSE, "Address already in use"},
        {EADDRNOTAVAIL, "Cannot assign requested address"},
        {EAFNOSUPPORT, "Address family not supported by protocol"},
        {EALREADY, "Operation already in progress"},
        {EBUSY, "Another program is using it"},
        {ECONNABORTED, "Software caused connection abort"},
        {ECONNREFUSED, "Connection refused"},
        {ECONNRESET, "Connection reset by peer"},
        {EDQUOT, "Disk quota exceeded"},
        {EHOSTDOWN, "Host is down"},
        {EHOSTUNREACH, "No route to host"},
        {EINPROGRESS, "Operation now in progress"},
        {EISCONN, "Socket is already connected"},
        {ELOOP, "Too many levels of symbolic links"},
        {EMSGSIZE, "Message too long"},
        {ENETDOWN, "Network is down"},
        {ENETUNREACH, "Network is unreachable"},
        {ENOBUFS, "No buffer space available"},
        {ENOPROTOOPT, "Protocol not available"},
        {ENOSYS, "Not available on Windows"},
        {ENOTCONN, "Socket is not connected"},
        {ENOTSOCK, "Socket operation on non-socket"},
        {ENOTSUP, "Operation not supported"},
        {EOVERFLOW, "Value too large"},
        {EPROTO, "Protocol error"},
        {EREMOTE, "It is on no drive: give a network share a drive letter"},
        {ESTALE, "Stale file handle"},
        {ETIMEDOUT, "Connection timed out"},
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i].error == error)
            return texts[i].text;
    return strerror(error);
}

/* The standard has these searches give up the const of what they search. */
static void *writable(const void *found)
{
    return (void *)(uintptr_t)found;
}

void *memmem(const void *bytes, size_t length, const void *wanted, size_t wanted_length)
{
    const char *at = bytes;

    if (wanted_length == 0)
        return writable(bytes);
    for (const char *end = at + length; (size_t)(end - at) >= wanted_length; at++) {
        at = memchr(at, *(const char *)wanted, (size_t)(end - at) - wanted_length + 1);
        if (at == NULL || memcmp(at, wanted, wanted_length) == 0)
            return writable(at);
    }
    return NULL;
}

char *stpcpy(char *out, const char *text)
{
    return (char *)memcpy(out, text, strlen(text) + 1) + strlen(text);
}

char *strcasestr(const char *text, const char *wanted)
{
    for (const size_t length = strlen(wanted); strncasecmp(text, wanted, length) != 0; text++)
        if (*text == '\0')
            return NULL;
    return writable(text);
}

char *strndup(const char *text, size_t most)
{
    const size_t length = strnlen(text, most);
    char *copy = calloc(length + 1, 1);

    return copy != NULL ? memcpy(copy, text, length) : NULL;
}

int getentropy(void *out, size_t size)
{
    if (size <= ULONG_MAX &&
        BCryptGenRandom(NULL, out, (ULONG)size, BCRYPT_USE_SYSTEM_PREFERRED_RNG) == 0)
        return 0;
    errno = EIO;
    return -1;
}

struct tm *gmtime_r(const time_t *seconds, struct tm *parts)
{
    return gmtime_s(parts, seconds) == 0 ? parts : NULL;
}

struct tm *localtime_r(const time_t *seconds, struct tm *parts)
{
    return localtime_s(parts, seconds) == 0 ? parts : NULL;
}

/* Returns what follows the field, or NULL. */
static const char *read_time_field(const char *text, char letter, struct tm *parts)
{
    const struct {
        char letter;
        size_t digits;
        uint64_t least, most;
        int *field, origin;
    } fields[] = {
        {'Y', 4, 0, 9999, &parts->tm_year, 1900}, {'m', 2, 1, 12, &parts->tm_mon, 1},
        {'d', 2, 1, 31, &parts->tm_mday, 0},      {'H', 2, 0, 23, &parts->tm_hour, 0},
        {'M', 2, 0, 59, &parts->tm_min, 0},       {'S', 2, 0, 61, &parts->tm_sec, 0},
    };
    const size_t digits = strspn(text, "0123456789");
    uint64_t value;

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const struct slice number = {text, digits < fields[i].digits ? digits : fields[i].digits};
        if (fields[i].letter == letter && slice_number(number, fields[i].most, &value) &&
            value >= fields[i].least) {
            *fields[i].field = (int)value - fields[i].origin;
            return text + number.length;
        }
    }
    return NULL;
}

char *strptime(const char *text, const char *format, struct tm *parts)
{
    for (; *format != '\0' && text != NULL; format++) {
        if (*format == '%')
            text = read_time_field(text, *++format, parts);
        else if (*format == ' ')
            text += strspn(text, " ");
        else
            text = *text == *format ? text + 1 : NULL;
    }
    return writable(text);
}

int usleep(unsigned microseconds)
{
    Sleep((microseconds + 999) / 1000);
    return 0;
}
