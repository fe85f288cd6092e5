/* One held-back system call: reading what it points to, and answering it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct call {
    int listener;
    uint64_t id;
    pid_t thread;
    int number;
    uint64_t arguments[6];
};

/* A result is 0, an errno, or one of these. */
enum {
    CALL_CONTINUE = -1, /* the kernel carries it out */
    CALL_ANSWERED = -2, /* already, or later */
};

/* False with errno set: EPIPE once no process is left that could call. */
bool call_receive(int listener, struct call *call);

void call_answer(int listener, uint64_t id, int result);

/* Answers with a copy of `fd`, and gives the result to return. `*number` is the caller's for it. */
int call_give(const struct call *call, int fd, bool close_on_exec, int *number);

int call_int(const struct call *call, size_t argument);

/* The next four fail with errno set, also if the caller is gone and its id may be a stranger's. */
bool call_read(const struct call *call, uint64_t address, void *out, size_t size);
bool call_read_path(const struct call *call, uint64_t address, char path[PATH_MAX]);

/*
 * Opens O_PATH what `path` means to the caller, from its descriptor `base` or AT_FDCWD. An empty
 * path means `base` itself.
 */
int call_open(const struct call *call, int base, const char *path, bool follow);

/* A descriptor of the same open file as the caller's `fd`. */
int call_borrow(const struct call *call, int fd);
