/*
 * Without --trace, postern does not see which file a command was refused. But two refusals are so
 * common that it looks for their signs once a command has failed.
 */
#pragma once

#include "policy/files/view.h"

/* Adds a line if the words, or a script that they name, run git to write a read-only repository. */
void common_refusals_git(const struct view *view, const struct list *words, struct list *lines);

/* Adds a line if the project's manifests name folders outside the workspace that are hidden. */
void common_refusals_dependencies(const struct view *view, struct list *lines);
