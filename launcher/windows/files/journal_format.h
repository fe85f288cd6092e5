/*
 * The content of a run's journal: each path that may get one of its ACEs. It names no SID. Those
 * follow from the run's id, so a damaged journal cannot make postern remove anybody else's ACE.
 * Pure: the unit tests build it on any system.
 */
#pragma once

#include "launcher/windows/files/plan.h"

void journal_format_add(struct buffer *journal, const struct plan *plan);

/*
 * Gives back the sorted plan. A record that a crash cut short is left out: its ACEs were never
 * written. False for a record that is not one of postern's.
 */
bool journal_format_parse(struct slice journal, struct plan *plan);
