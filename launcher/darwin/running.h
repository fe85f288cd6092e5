/* A running sandbox, as the files of this folder that implement sandbox.h share it. */
#pragma once

#include "launcher/darwin/launch.h"

struct sandbox {
    struct launch launch;
    pid_t init; /* 0 when there is none to reap */
    int channel;
    struct event *reports;
    struct launch_ports announced; /* what the rules last asked for, in place of `launch.direct` */
    bool has_ended;
};
