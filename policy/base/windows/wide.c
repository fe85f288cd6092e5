#include "policy/base/windows/wide.h"

#include "policy/base/naming.h"
#include "policy/base/path.h"

enum {
    HIGH_SURROGATE = 0xd800,
    LOW_SURROGATE = 0xdc00,
    SURROGATE_BITS = 10,
    SURROGATE_MASK = 0x3ff,
    FIRST_PAIRED = 0x10000,
    LAST_CHARACTER = 0x10ffff,
    SEQUENCE_MAX = 4,
};

/* The least character that needs a sequence of each length. */
static const uint32_t least[SEQUENCE_MAX + 1] = {0, 0, 0x80, 0x800, FIRST_PAIRED};

static bool fail(int error)
{
    errno = error;
    return false;
}

static bool take_character(struct slice *text, uint32_t *character)
{
    const uint8_t first = (uint8_t)text->at[0];
    size_t length = 0;

    while ((first << length & 0x80) != 0)
        length++;
    if (length == 1 || length > SEQUENCE_MAX || length > text->length)
        return false;
    *character = first & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (((uint8_t)text->at[i] & 0xc0) != 0x80)
            return false;
        *character = *character << 6 | ((uint8_t)text->at[i] & 0x3f);
    }
    *text = slice_skip(*text, length > 0 ? length : 1);
    return *character >= least[length] && *character <= LAST_CHARACTER;
}

bool wide_from_slice(struct slice text, wchar_t *out, size_t room, size_t *count)
{
    uint32_t character;

    for (*count = 0; text.length > 0; out[(*count)++] = (wchar_t)character) {
        if (!take_character(&text, &character))
            return fail(EILSEQ);
        if (*count + 1 + (character >= FIRST_PAIRED) >= room)
            return fail(ENAMETOOLONG);
        if (character >= FIRST_PAIRED) {
            character -= FIRST_PAIRED;
            out[(*count)++] = (wchar_t)(HIGH_SURROGATE | character >> SURROGATE_BITS);
            character = LOW_SURROGATE | (character & SURROGATE_MASK);
        }
    }
    out[*count] = L'\0';
    return true;
}

bool wide_from_text(const char *text, wchar_t *out, size_t room)
{
    size_t count;

    return wide_from_slice(slice_of(text), out, room, &count);
}

/* Encodes the character at `*index`, and moves past it. */
static struct slice encode(const wchar_t *wide, size_t count, size_t *index,
                           char bytes[SEQUENCE_MAX])
{
    uint32_t character = wide[(*index)++];
    size_t length = SEQUENCE_MAX;

    if (*index < count && IS_SURROGATE_PAIR(character, wide[*index]))
        character = FIRST_PAIRED + ((character & SURROGATE_MASK) << SURROGATE_BITS |
                                    (wide[(*index)++] & SURROGATE_MASK));
    while (character < least[length])
        length--;
    for (size_t i = length - 1; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3f));
    bytes[0] = (char)(length > 1 ? 0xff00U >> length | character : character);
    return (struct slice){bytes, length};
}

bool wide_to_text(const wchar_t *wide, size_t count, char *out, size_t size)
{
    char bytes[SEQUENCE_MAX];
    size_t used = 0;

    out[0] = '\0';
    for (size_t i = 0; i < count;) {
        const struct slice encoded = encode(wide, count, &i, bytes);
        if (!slice_copy(encoded, out + used, size - used))
            return fail(ENAMETOOLONG);
        used += encoded.length;
    }
    return true;
}

void wide_add(struct buffer *text, const wchar_t *wide, size_t count)
{
    char bytes[SEQUENCE_MAX];

    for (size_t i = 0; i < count;)
        buffer_add(text, encode(wide, count, &i, bytes));
}

/* Windows too takes ".." away by the text alone. A colon would name a stream of the file. */
static bool add_names(char whole[PATH_MAX], struct slice names)
{
    while (names.length > 0) {
        char name[NAME_MAX + 1];
        const struct slice word = {names.at, strcspn(names.at, "/\\")};
        const size_t used = strlen(whole);

        names = slice_skip(names, word.length + 1);
        if (!slice_copy(word, name, sizeof(name)) || used + word.length + 2 >= PATH_MAX)
            return fail(ENAMETOOLONG);
        if (slice_has(word, ':'))
            return fail(ENOENT);
        if (slice_is(word, "..") && strchr(whole, '\\') != NULL)
            *strrchr(whole, '\\') = '\0';
        else if (word.length > 0 && !slice_is(word, ".") && !slice_is(word, ".."))
            (void)stpcpy(stpcpy(whole + used, "\\"), name);
    }
    return true;
}

static bool convert_path(const char *path, wchar_t *out, size_t room)
{
    char whole[PATH_MAX];
    char current[PATH_MAX] = "";

    /* The usual paths of Unix name nothing. On the current drive, any user could make them. */
    if (path[0] == '/' || path[0] == '\\' || path[0] == '\0')
        return fail(ENOENT);
    if (naming_drive_length(path) == 0 && getcwd(current, sizeof(current)) == NULL)
        return false;

    const char *start = current[0] != '\0' ? current : path;
    const size_t drive = naming_drive_length(start);
    (void)slice_copy((struct slice){start, drive}, whole, sizeof(whole));
    if (!add_names(whole, slice_of(start + drive)) ||
        (start != path && !add_names(whole, slice_of(path))))
        return false;
    if (whole[drive] == '\0')
        (void)stpcpy(whole + drive, "\\");
    return wide_from_text(whole, out, room);
}

bool wide_from_path(const char *path, wchar_t out[PATH_MAX])
{
    static const wchar_t literal[] = L"\\\\?\\";

    memcpy(out, literal, sizeof(literal));
    return convert_path(path, out + wcslen(literal), PATH_MAX - wcslen(literal));
}

bool wide_from_plain_path(const char *path, wchar_t out[PATH_MAX])
{
    if (strcmp(path, "/") != 0)
        return convert_path(path, out, PATH_MAX);
    return GetSystemDirectoryW(out, PATH_MAX) > 0 || fail(wide_errno(GetLastError()));
}

bool wide_to_path(const wchar_t *wide, size_t count, char out[PATH_MAX])
{
    if (!wide_to_text(wide, count, out, PATH_MAX))
        return false;
    naming_use_slashes(out);
    if (slice_starts(slice_of(out), "//?/") || slice_starts(slice_of(out), "/?\?/"))
        memmove(out, out + 4, strlen(out + 4) + 1);
    if (naming_drive_length(out) == 0)
        return fail(EREMOTE);
    if (slice_ends(slice_of(out), "/"))
        out[strlen(out) - 1] = '\0';
    out[0] = (char)toupper((unsigned char)out[0]);
    return true;
}

int wide_errno(DWORD error)
{
    static const struct {
        DWORD error;
        int number;
    } errors[] = {
        {ERROR_SUCCESS, 0},
        {ERROR_FILE_NOT_FOUND, ENOENT},
        {ERROR_PATH_NOT_FOUND, ENOENT},
        {ERROR_INVALID_NAME, ENOENT},
        {ERROR_BAD_PATHNAME, ENOENT},
        {ERROR_INVALID_DRIVE, ENOENT},
        {ERROR_NOT_READY, ENOENT},
        {ERROR_DELETE_PENDING, ENOENT},
        {ERROR_ACCESS_DENIED, EACCES},
        {ERROR_CANT_ACCESS_FILE, EACCES},
        {ERROR_PRIVILEGE_NOT_HELD, EPERM},
        {ERROR_SHARING_VIOLATION, EBUSY},
        {ERROR_LOCK_VIOLATION, EAGAIN},
        {ERROR_FILE_EXISTS, EEXIST},
        {ERROR_ALREADY_EXISTS, EEXIST},
        {ERROR_DIRECTORY, ENOTDIR},
        {ERROR_DIR_NOT_EMPTY, ENOTEMPTY},
        {ERROR_NOT_SAME_DEVICE, EXDEV},
        {ERROR_WRITE_PROTECT, EROFS},
        {ERROR_DISK_FULL, ENOSPC},
        {ERROR_HANDLE_DISK_FULL, ENOSPC},
        {ERROR_FILENAME_EXCED_RANGE, ENAMETOOLONG},
        {ERROR_CANT_RESOLVE_FILENAME, ELOOP},
        {ERROR_NOT_A_REPARSE_POINT, EINVAL},
        {ERROR_INVALID_PARAMETER, EINVAL},
        {ERROR_INVALID_HANDLE, EBADF},
        {ERROR_TOO_MANY_OPEN_FILES, EMFILE},
        {ERROR_NOT_ENOUGH_MEMORY, ENOMEM},
        {ERROR_OUTOFMEMORY, ENOMEM},
        {ERROR_BROKEN_PIPE, EPIPE},
        {ERROR_NO_DATA, EPIPE},
        {ERROR_BAD_EXE_FORMAT, ENOEXEC},
        {ERROR_NOT_SUPPORTED, ENOTSUP},
        {ERROR_INVALID_FUNCTION, ENOTSUP},
        {ERROR_CALL_NOT_IMPLEMENTED, ENOSYS},
        {WSAEWOULDBLOCK, EAGAIN},
        {WSAEINTR, EINTR},
        {WSAEACCES, EACCES},
        {WSAEINVAL, EINVAL},
        {WSAEMFILE, EMFILE},
        {WSAEALREADY, EALREADY},
        {WSAENOTSOCK, ENOTSOCK},
        {WSAEMSGSIZE, EMSGSIZE},
        {WSAENOPROTOOPT, ENOPROTOOPT},
        {WSAEOPNOTSUPP, ENOTSUP},
        {WSAEAFNOSUPPORT, EAFNOSUPPORT},
        {WSAEADDRINUSE, EADDRINUSE},
        {WSAEADDRNOTAVAIL, EADDRNOTAVAIL},
        {WSAENETDOWN, ENETDOWN},
        {WSAENETUNREACH, ENETUNREACH},
        {WSAENETRESET, ECONNRESET},
        {WSAECONNABORTED, ECONNRESET},
        {WSAECONNRESET, ECONNRESET},
        {WSAENOBUFS, ENOBUFS},
        {WSAEISCONN, EISCONN},
        {WSAENOTCONN, ENOTCONN},
        {WSAESHUTDOWN, EPIPE},
        {WSAETIMEDOUT, ETIMEDOUT},
        {WSAECONNREFUSED, ECONNREFUSED},
        {WSAEHOSTDOWN, EHOSTDOWN},
        {WSAEHOSTUNREACH, EHOSTUNREACH},
    };

    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].error == error)
            return errors[i].number;
    return EIO;
}

int wide_fail(void)
{
    errno = wide_errno(GetLastError());
    return -1;
}
