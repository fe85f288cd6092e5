/* Durations and deadlines, in milliseconds of a clock that never steps. */
#pragma once

#include <stdint.h>

int64_t clock_now_ms(void);

/*
 * A fixed time limit. It is `ms`, except in a build with test hooks, where the variable
 * POSTERN_TEST_<group>_SPEEDUP divides it, so that a test can wait on both sides of it.
 */
int64_t clock_limit(const char *group, int64_t ms);
