/* Deals with what a run leaves that tools outside could run, and adds notices about it. */
#pragma once

#include "launcher/workspace/workspace.h"

/* Moves aside whatever is at a forbidden path. False if something had to stay. */
bool report_move_forbidden(struct workspace *workspace, struct fault *fault);

void report_news(struct workspace *workspace);
