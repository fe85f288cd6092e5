/* cmocka, after the headers that it needs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* cmocka 2 deprecates macros whose successors cmocka 1 lacks. The spelling is cmocka's. */
#define CMOCKA_DISABLE_DEPRECTATION_WARNINGS
#include <cmocka.h>

/* Opens a test that has no state. */
#define TEST(name) static void name(void **state __attribute__((unused)))

/* In CI every test must run, so there a skip is a failure. */
static inline void skip_because(const char *reason)
{
    if (getenv("POSTERN_NO_SKIPS") != NULL)
        fail_msg("skipped: %s", reason);
    print_message("%s\n", reason);
    skip();
}
