/* Works out whether a view kept a file of the host's from a command, and which line grants it. */
#pragma once

#include "logs/record.h"
#include "policy/files/attempt.h"
#include "policy/files/view.h"

/*
 * True, with a `file` record, if the attempt would have reached something outside. The command
 * chose the path, so the record has a caution wherever its hint would give away more than a file
 * to read. It tells what exists outside, so it must never reach a sandbox.
 */
bool refusal_find(const struct view *view, const struct attempt *attempt, struct record *record);

/* Whether the view now allows what such a record says was kept. */
bool refusal_is_lifted(const struct view *view, const struct record *record);

/* The files in which a project names the folders that it depends on. It ends with NULL. */
extern const char *const refusal_manifests[];
