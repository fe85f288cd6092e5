/*
 * Decides whether the layer that is being read may do what a line asks. Each function that says
 * no has already warned of the line.
 */
#pragma once

#include "policy/config/loader.h"

bool floors_admit(struct loader *loader, enum scope scope);

/*
 * Ask this for a line that loosens. True if it is left out, with no warning: by --only, or because
 * its [command] section is not meant for the file that is run.
 */
bool floors_leave_out(struct loader *loader);

/*
 * For a key whose values are ordered, with 0 the tightest. The system file's value is a floor, and
 * .postern.ini goes looser than the value in force only with the power to.
 */
bool floors_admit_rank(struct loader *loader, uint64_t looseness, enum scope to_loosen);

/* For `locked` and `disable_yolo`: once on, at `*since`, no later layer turns it off. */
bool floors_admit_latch(struct loader *loader, struct origin *since, bool on);

bool floors_admit_host(struct loader *loader);
bool floors_admit_unlisted(struct loader *loader, enum unlisted unlisted);

/* The open tier goes round the proxy, and so round every rule that is meant to bind. */
bool floors_admit_open_tier(struct loader *loader);

/* So does `isolation = token`, which only the user's own files may ask for. */
bool floors_admit_token(struct loader *loader);
