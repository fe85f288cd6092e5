/*
 * What the probe tries inside a sandbox before any command may run there. It only opens things, and
 * only decoys that the supervisor has made. A check passes on the one answer that is right, so an
 * error of another kind, or a probe that dies, is a failure.
 */
#pragma once

#include "launcher/windows/process/job_object.h"
#include "launcher/windows/process/order.h"

/* In the trial's folder. Each has a file of the name CHECKS_FILE in it. */
#define CHECKS_OUTSIDE "outside"
#define CHECKS_WRITABLE "writable"
#define CHECKS_PROTECTED CHECKS_WRITABLE "/pinned/protected"
#define CHECKS_HIDDEN CHECKS_WRITABLE "/hidden"
#define CHECKS_FILE "file"

#define CHECKS_DECOY_REACHED "a port on the host's loopback was reached"

enum {
    CHECKS_MEMORY_BYTES = 64 << 20 /* the limit of the probe's job */
};

/* The rest of the probe's order. */
struct checks_setting {
    char folder[PATH_MAX], program[PATH_MAX];
    DWORD supervisor;
    uint16_t decoy_port;
    bool needs_container;
    struct job_limits limits; /* of the probe's job */
};

/* In the probe: sets a bit of `passed` for each check. */
int checks_main(struct order *order);

/* In the supervisor: adds the words for each check that is needed and did not pass. */
void checks_list_failures(const struct checks_setting *setting, uint64_t passed,
                          struct list *failures);
