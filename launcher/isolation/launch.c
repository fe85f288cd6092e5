#include <stdarg.h>
#include <stdio.h>

#include "launcher/isolation/backend.h"

enum {
    NOTICE_MAX = 2 * FAULT_MAX
};

static void pass_notice(void *launch, const char *text)
{
    launch_notice(launch, "%s", text);
}

bool launch_prepare_site(struct launch *launch, const char *nameserver, struct fault *fault)
{
    const struct sandbox_request *request = &launch->request;
    const struct site_request wanted = {
        .plan = request->plan,
        .fallback = launch->guards.shares_host,
        .nameserver = nameserver,
        .authority = request->authority,
        .variables = request->variables,
        .context = launch,
        .on_notice = pass_notice,
    };

    launch->site = site_prepare(&wanted, fault);
    return launch->site != NULL;
}

void launch_notice(const struct launch *launch, const char *format, ...)
{
    char text[NOTICE_MAX];
    va_list arguments;

    va_start(arguments, format);
    const int length = vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (length > 0)
        launch->request.events.on_notice(launch->request.events.context, text);
}
