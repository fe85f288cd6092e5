#include <stddef.h>

#include "policy/base/loop.h"

/*
 * On macOS only select can watch /dev/tty. With kqueue, libevent would also set each watched signal
 * to be ignored, which the command would inherit, and would miss one that came while it was
 * blocked.
 */
struct event_base *loop_new(void)
{
    static const char *const avoided[] = {"kqueue", "poll", "epoll"};
    struct event_config *config = event_config_new();
    struct event_base *base = NULL;
    bool is_set = config != NULL && event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV) == 0;

    for (size_t i = 0; is_set && i < sizeof(avoided) / sizeof(*avoided); i++)
        is_set = event_config_avoid_method(config, avoided[i]) == 0;
    if (is_set)
        base = event_base_new_with_config(config);
    if (config != NULL)
        event_config_free(config);
    return base;
}

struct event_base *loop_new_for_files(void)
{
    return loop_new();
}
