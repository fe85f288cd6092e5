/* What `postern proxy` keeps in the state folder, so that its clients outlive a restart. */
#pragma once

#include "policy/config/policy.h"

#define STORE_FOLDER "proxy"
#define STORE_CERTIFICATE "authority.pem" /* for clients that add to their own roots */
#define STORE_BUNDLE "bundle.pem" /* the same after all other roots, for those that do not */

enum {
    STORE_FILE_MAX = 4 * 1024 * 1024
};

/* Appends the path of one of the store's files. */
void store_path(const struct policy *policy, const char *name, struct buffer *out);

/* Makes the folder and locks it against other posterns. Returns what to close, or -1. */
int store_lock(const struct policy *policy, struct fault *fault);

/* Appends a file's content, which is nothing if the file is missing. */
bool store_read(const struct policy *policy, const char *name, struct buffer *out,
                struct fault *fault);

/* With the lock held. A file that already has this content is left alone. */
bool store_write(const struct policy *policy, const char *name, struct slice content,
                 struct fault *fault);
