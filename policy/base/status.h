/* Exit statuses. */
#pragma once

/* The first three are those of every command but `run`, `enter` and `escalate`. */
enum status {
    STATUS_OK = 0,
    STATUS_FAILED = 1, /* or "refused" */
    STATUS_USAGE = 2,  /* or a bad configuration */
    STATUS_TIME_LIMIT = 124,
    STATUS_OWN_FAILURE = 125,
    STATUS_BLOCKED = 126,
    STATUS_MISSING = 127,
    STATUS_SIGNAL_BASE = 128,
};
