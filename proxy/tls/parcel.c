#include "proxy/tls/parcel.h"

#include <string.h>

void parcel_add(struct buffer *parcel, struct slice field)
{
    buffer_add(parcel, (struct slice){(const char *)&field.length, sizeof(field.length)});
    buffer_add(parcel, field);
}

bool parcel_take(struct slice *parcel, struct slice *field)
{
    size_t length = 0;

    if (parcel->length < sizeof(length))
        return false;
    memcpy(&length, parcel->at, sizeof(length));
    if (length > parcel->length - sizeof(length))
        return false;
    *field = (struct slice){parcel->at + sizeof(length), length};
    *parcel = slice_skip(*parcel, sizeof(length) + length);
    return true;
}

bool parcel_take_exactly(struct slice *parcel, void *out, size_t size)
{
    struct slice field;

    if (!parcel_take(parcel, &field) || field.length != size)
        return false;
    memcpy(out, field.at, size);
    return true;
}
