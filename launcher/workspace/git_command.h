/* Runs git outside the sandbox, with a bounded wait and bounded output. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/config/policy.h"

#define AUTO_GIT __attribute__((cleanup(git_free)))

/* The words of a command, after "git". */
#define GIT_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum {
    GIT_OUTPUT_MAX = 64 << 20,
    GIT_WAIT_MS = 600000,
};

/* A git program that no sandbox can replace, and the variables that it runs with. Zero it. */
struct git {
    struct buffer program;
    struct list environment;
};

struct git_command {
    const char *const *words;
    const char *folder;           /* where it runs; NULL for "/" */
    const struct list *variables; /* NAME=VALUE, such as GIT_DIR; may be NULL */
    struct slice input;
    int input_fd;          /* in place of `input`, unless 0 */
    struct buffer *output; /* appended to; may be NULL */
    int output_fd;         /* in place of `output`, unless 0 */
    size_t output_max;     /* 0 for GIT_OUTPUT_MAX */
    int64_t wait_ms;       /* 0 for GIT_WAIT_MS */
    /* Hooks and the file monitor are switched off by -c options, which `git config` would list. */
    bool asks_for_config;
};

/* On failure errno is ENOENT if git is not installed. */
bool git_find(const struct policy *policy, struct git *git, struct fault *fault);
void git_free(struct git *git);

/*
 * Returns git's exit status, or -1 if it could not run or passed a bound. Unless that is 0, the
 * fault says why. git has no network, no terminal, and none of the caller's GIT_ variables but
 * those that name the user's config. It still obeys the config of the repository that it finds.
 */
int git_run(const struct git *git, const struct git_command *command, struct fault *fault);
