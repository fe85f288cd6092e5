/*
 * Finds the processes of one run. macOS has no container for them, and a process can leave its
 * parent, its group and its session. But it cannot leave its profile, and each run's profile lets
 * one random Mach name be looked up and not its twin. No other process gets that pair of answers.
 */
#pragma once

#include "launcher/darwin/kernel.h"

enum {
    MEMBERS_NAME_SIZE = 64,
    MEMBERS_PATIENCE_S = 5,
};

struct members {
    char allowed[MEMBERS_NAME_SIZE], denied[MEMBERS_NAME_SIZE];
};

/* Appends 128 random bits in hexadecimal. False with errno set. */
bool members_add_random(struct buffer *text);

bool members_choose_names(struct members *members, struct fault *fault);

bool members_has(const struct members *members, pid_t process);

/* Replaces the list with the run's processes. */
bool members_list(const struct members *members, struct kernel_processes *processes);

void members_signal(const struct members *members, int number);

/* Their sum. False if they could not be listed. */
bool members_usage(const struct members *members, struct kernel_usage *usage);

/*
 * Kills them all, and fills in how many there were at first. False if it was not sure within
 * MEMBERS_PATIENCE_S that none is left.
 */
bool members_end(const struct members *members, uint64_t *count);
