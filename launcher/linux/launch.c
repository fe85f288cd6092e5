#include <stdarg.h>
#include <stdio.h>

#include "launcher/linux/backend.h"

enum {
    NOTICE_MAX = 2 * FAULT_MAX
};

bool launch_prepare_files(struct launch *launch, const char *nameserver, struct fault *fault)
{
    const struct sandbox_request *request = &launch->request;
    AUTO_LIST struct list notices = {0};
    const struct files_request wanted = {
        .view = request->view,
        .fallback = launch->guards.shares_host,
        .nameserver = nameserver,
        .authority = request->authority,
        .variables = request->variables,
        .notices = &notices,
    };

    launch->files = files_prepare(&wanted, fault);
    for (size_t i = 0; i < notices.count; i++)
        launch_notice(launch, "%s", notices.at[i]);
    return launch->files != NULL;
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
