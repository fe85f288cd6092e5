#include <stddef.h>

#include "policy/base/loop.h"

struct event_base *loop_new(void)
{
    return event_base_new();
}

struct event_base *loop_new_for_files(void)
{
    struct event_config *config = event_config_new();
    struct event_base *base = NULL;

    if (config == NULL)
        return NULL;
    if (event_config_require_features(config, EV_FEATURE_FDS) == 0)
        base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}
