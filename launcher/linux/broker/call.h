/* One held-back system call: reading what it points to, and answering it. */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/types.h>

/* SECCOMP_IOCTL_NOTIF_SET_FLAGS, which is newer than some headers. */
#define CALL_SET_FLAGS SECCOMP_IOW(4, uint64_t)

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

/* Asks the kernel, if it is Linux 6.6 or later, to run the caller and the broker on one core. */
void call_prefer_one_core(int listener);

void call_answer(const struct call *call, int result);
bool call_still_waits(const struct call *call);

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
