/*
 * Turns a view into a Seatbelt profile. This is a pure function: it reads no disk and decides
 * nothing. No path is ever part of the text, so none can change what the text means.
 */
#pragma once

#include "policy/files/view.h"

/* A path that the run has of its own, beside the view's. It holds beneath it, as an entry does. */
struct profile_path {
    const char *path;
    enum access access; /* ACCESS_HIDE, ACCESS_READ or ACCESS_WRITE */
    bool has_sockets;   /* Unix sockets can be made and reached there */
};

struct profile_ports {
    const uint16_t *at;
    size_t count;
};

struct profile_request {
    const struct view *view;
    const struct profile_path *own;
    size_t own_count;
    const struct list *listable;    /* folders whose names may be read, and no more; or NULL */
    const char *socket;             /* the supervisor's; or NULL */
    const char *terminal;           /* the device of the command's terminal; or NULL */
    struct profile_ports reachable; /* TCP ports of this machine, the proxy's among them */
    struct profile_ports listening; /* those that a server inside may have */
    const char *mark;               /* a Mach name that only this run may look up: see members.h */
};

/* Zero is empty. */
struct profile {
    struct buffer text;
    struct list parameters; /* each name, and after it its value */
};

bool profile_build(struct profile *profile, const struct profile_request *request,
                   struct fault *fault);
void profile_free(struct profile *profile);

/* Whether a sandbox must never reach this Mach service, whatever its policy names. */
bool profile_bars_service(const char *name);

/* For the generator's own files. */

/* Stores a value, and returns the number that the text knows it by. */
size_t profile_add_parameter(struct profile *profile, struct slice value);

/* Appends a line such as (FILTER (param "P7")). */
void profile_add_filter(struct profile *profile, const char *filter, size_t parameter);

/* profile_files.c: appends the rules for files. False for lack of memory. */
bool profile_add_files(struct profile *profile, const struct profile_request *request);
