#include "policy/base/compat_portable.h"

#include <errno.h>
#include <search.h>

/* The compiler cannot leave out a call through this pointer, since it cannot know the callee. */
static void *(*const volatile fill)(void *, int, size_t) = memset;

void explicit_bzero(void *bytes, size_t size)
{
    (void)fill(bytes, 0, size);
}

const void *memrchr(const void *bytes, int byte, size_t size)
{
    const unsigned char *at = bytes;

    while (size-- > 0)
        if (at[size] == (unsigned char)byte)
            return at + size;
    return NULL;
}

/* qsort passes no context, so it waits here for the length of one call. */
static _Thread_local struct order {
    int (*compare)(const void *one, const void *other, void *context);
    void *context;
} order;

static int compare_in_order(const void *one, const void *other)
{
    return order.compare(one, other, order.context);
}

void qsort_r(void *items, size_t count, size_t size,
             int (*compare)(const void *one, const void *other, void *context), void *context)
{
    const struct order outer = order;

    order = (struct order){compare, context};
    qsort(items, count, size, compare_in_order);
    order = outer;
}

void *reallocarray(void *items, size_t count, size_t size)
{
    size_t bytes;

    if (!__builtin_mul_overflow(count, size, &bytes))
        return realloc(items, bytes > 0 ? bytes : 1);
    errno = ENOMEM;
    return NULL;
}

const char *strchrnul(const char *text, int byte)
{
    const char *found = strchr(text, byte);

    return found != NULL ? found : text + strlen(text);
}

/* Where the two first differ inside a number, the longer number is the greater. */
int strverscmp(const char *one, const char *other)
{
    static const char digits[] = "0123456789";
    size_t at = 0;

    while (one[at] != '\0' && one[at] == other[at])
        at++;

    const size_t left = strspn(one + at, digits), right = strspn(other + at, digits);
    const int is_number =
        (left > 0 && right > 0) || (at > 0 && strchr(digits, one[at - 1]) != NULL);
    if (is_number && left != right)
        return left < right ? -1 : 1;
    return (unsigned char)one[at] - (unsigned char)other[at];
}

static int is_same(const void *one, const void *other)
{
    (void)one;
    (void)other;
    return 0;
}

/* A node begins with its key, and with this comparison tdelete always takes the root. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc has its own. */
void tdestroy(void *root, void (*free_key)(void *key))
{
    while (root != NULL) {
        void *key = *(void **)root;
        (void)tdelete(key, &root, is_same);
        free_key(key);
    }
}
