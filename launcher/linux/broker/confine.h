/* Takes from the broker what it does not need, before it reads anything of the command's. */
#pragma once

#include "launcher/linux/guards/guards.h"
#include "policy/base/fault.h"

/* Values of kernel.yama.ptrace_scope: what it takes to read another process's memory. */
enum {
    YAMA_NEEDS_ANCESTOR = 1,
    YAMA_NEEDS_CAPABILITY = 2,
};

/* 0 where there is no Yama. */
int confine_yama_scope(void);

/* `user_namespace` is the sandbox's, and unused in the fallback. */
bool confine_broker(const struct guards *guards, int user_namespace, struct fault *fault);
