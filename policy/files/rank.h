/* Settles where a grant and a guard disagree. Private to the view. */
#pragma once

#include "policy/files/view.h"

/*
 * Weakens or drops each grant that a guard outranks, and then each guard that a line lifts. A
 * dropped entry gets ACCESS_NONE.
 */
void rank_entries(struct view *view, struct entry *entries, size_t count);
