/* Opens a file by way of the kernel's own call, the only one that can start at an open folder. */
#pragma once

#include <winternl.h>

struct file_request {
    ACCESS_MASK rights; /* besides that to read its attributes */
    ULONG disposition;  /* FILE_OPEN and the like */
    ULONG options;
    bool is_private; /* if it is made: see account_private */
    bool opens_link; /* at the end of the path, and not its target */
};

/* Others may still read, write, rename and remove it. -1 with errno set. */
int file_open(int folder, const char *path, struct file_request request);

/* Opens the same file again. -1 with errno set. */
int file_reopen(int fd, ACCESS_MASK rights, ULONG options);

/* Where an open file is now, with no link or short name in it. False with errno set. */
bool file_path(int fd, char out[PATH_MAX]);

/* Where a junction, opened as itself, leads in the end. */
bool file_junction_target(int fd, char out[PATH_MAX]);

/* Whether these attributes and this tag are those of a symbolic link or a junction. */
bool file_is_link(DWORD attributes, DWORD tag);

/* As renameat, but fails with EEXIST unless it `replaces`. */
bool file_rename(int from_folder, const char *from, int to_folder, const char *to, bool replaces);

/* Sets errno, and returns -1. */
int file_fail(NTSTATUS status);
