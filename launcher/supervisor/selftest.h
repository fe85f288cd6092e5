/*
 * Checks a sandbox's findings by experiment, on any system. It starts a real sandbox, in which
 * postern itself, as the probe, tries the ways out on decoys that were made for the purpose.
 */
#pragma once

#include "launcher/sandbox.h"

#define SELFTEST_FOLDER "/tmp/postern-doctor"
#define SELFTEST_BREACH_FIX "do not rely on postern on this host, and report this as a bug"

struct selftest {
    struct finding findings[PROMISE_COUNT]; /* the sandbox's own, corrected by what was seen */
    bool wrote_outside;                     /* beside SELFTEST_FOLDER */
    bool has_no_tmp;                        /* not even a private one */
    struct list notices;                    /* the caller frees these, whatever the result */
};

/* Returns once the probe has ended. `test` starts as zero. */
bool selftest_run(const struct policy *policy, const struct view *view, struct selftest *test,
                  struct fault *fault);

/* Whether this process was started as the probe, and its work, which returns the exit status. */
bool selftest_is_probe(void);
int selftest_probe(void);
