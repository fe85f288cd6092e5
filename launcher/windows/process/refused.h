/*
 * The programs that may not run inside: the blocked ones, and with isolation = token every shell.
 * They are known by name. That stops a habit or a mistake, and not a program that was renamed.
 */
#pragma once

#include "launcher/windows/handle.h"
#include "policy/files/view.h"

/* Adds each name, and after it the reason. */
void refused_list(const struct view *view, struct list *refused);

/* The reason for a program's path, whatever its case and ending; or NULL if it may run. */
const char *refused_why(const struct list *refused, const char *program);

/* Ends a process of the job if its program is refused, and returns the reason. Otherwise NULL. */
const char *refused_end(const struct list *refused, HANDLE job, DWORD id);
