/*
 * Finds what a command wrote outside its workspace, where the write seemed to succeed but never
 * reached the host's folder. In a private home that is all but the caches and postern's own files.
 */
#pragma once

#include "launcher/workspace/workspace.h"

#define AUTO_STRAYS __attribute__((cleanup(strays_free)))

/* Paths in a private home. A folder stands for all that it holds. Zero is empty. */
struct strays {
    struct list kept;       /* may be someone's work */
    struct list disposable; /* caches, and what postern put there */
};

/* Sorts the private home of that name in a workspace's `folder`. False with errno set. */
bool strays_sort(int folder, const char *home_name, struct strays *strays);
void strays_free(struct strays *strays);

/* After a run: adds a notice for each stray that it wrote, but for dotfiles. */
void strays_report(struct workspace *workspace);
