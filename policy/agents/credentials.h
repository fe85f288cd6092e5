/* Recognises credentials in settings and other text, by their names and by their shapes. */
#pragma once

#include <jansson.h>

#include "policy/base/buffer.h"
#include "policy/base/list.h"

/*
 * What takes a credential's place. If it were simply dropped, an agent would send the next key that
 * it finds, its vendor's, to the gateway that the same settings name.
 */
#define CREDENTIALS_LEFT_OUT "left-out-by-postern"

struct credentials_filter {
    const struct list *passed;    /* NAME=VALUE: a member that repeats one of these stays */
    const struct list *stand_ins; /* likewise: a credential of such a name gets the stand-in */
    struct list left_out;         /* the path of each member that lost one; the caller frees it */
    struct buffer member;         /* private */
};

/* False without memory. */
bool credentials_remove_from_document(struct credentials_filter *filter, json_t *root);

/* Appends the text without its credentials. Appends nothing, and is false, if it has none. */
bool credentials_remove_from_text(struct slice text, struct buffer *out);

bool credentials_has_private_key(struct slice text);

/* The length of a prefix that tells what kind of token this is, such as ghp_; or 0. */
size_t credentials_prefix_length(struct slice value);
