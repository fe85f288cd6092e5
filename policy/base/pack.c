#include "policy/base/pack.h"

#include <string.h>

/* realloc would leave the old bytes behind in freed memory. */
static void make_room(struct buffer *packed, size_t extra)
{
    struct buffer larger = {0};

    if (packed->failed || extra < packed->capacity - packed->length)
        return;
    (void)buffer_reserve(&larger, 2 * packed->length + extra);
    buffer_add(&larger, buffer_slice(packed));
    buffer_wipe(packed);
    *packed = larger;
}

void pack_add(struct buffer *packed, struct slice field)
{
    make_room(packed, sizeof(field.length) + field.length);
    buffer_add(packed, (struct slice){(const char *)&field.length, sizeof(field.length)});
    buffer_add(packed, field);
}

void pack_add_value(struct buffer *packed, const void *value, size_t size)
{
    pack_add(packed, (struct slice){value, size});
}

void pack_add_text(struct buffer *packed, const char *text)
{
    pack_add(packed, text != NULL ? (struct slice){text, strlen(text) + 1} : slice_of(""));
}

void pack_add_list(struct buffer *packed, const struct list *list)
{
    pack_add_value(packed, &list->count, sizeof(list->count));
    for (size_t i = 0; i < list->count; i++)
        pack_add(packed, slice_of(list->at[i]));
}

bool pack_take(struct slice *packed, struct slice *field)
{
    size_t length = 0;

    if (packed->length < sizeof(length))
        return false;
    memcpy(&length, packed->at, sizeof(length));
    if (length > packed->length - sizeof(length))
        return false;
    *field = (struct slice){packed->at + sizeof(length), length};
    *packed = slice_skip(*packed, sizeof(length) + length);
    return true;
}

bool pack_take_value(struct slice *packed, void *out, size_t size)
{
    struct slice field;

    if (!pack_take(packed, &field) || field.length != size)
        return false;
    memcpy(out, field.at, size);
    return true;
}

bool pack_take_text(struct slice *packed, const char **text)
{
    struct slice field;

    if (!pack_take(packed, &field))
        return false;
    *text = field.length > 0 ? field.at : NULL;
    return field.length == 0 || field.at[field.length - 1] == '\0';
}

bool pack_take_copy(struct slice *packed, struct buffer *out)
{
    struct slice field;

    if (!pack_take(packed, &field))
        return false;
    buffer_add(out, field);
    return !out->failed;
}

bool pack_take_list(struct slice *packed, struct list *out)
{
    size_t count = 0;
    struct slice item;

    if (!pack_take_value(packed, &count, sizeof(count)))
        return false;
    for (; count > 0 && pack_take(packed, &item); count--)
        list_add(out, item);
    return count == 0 && !out->failed;
}
