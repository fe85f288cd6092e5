#include "proxy/serve/onward.h"

#include <stdlib.h>
#include <string.h>

bool onward_suits(const struct onward *onward, const struct request *request, const char *client)
{
    return onward->stream != NULL && onward->is_secure == request->is_secure &&
           onward->permit->port == request->target.port &&
           strcmp(onward->permit->host, request->target.host) == 0 &&
           strcmp(onward->client, client != NULL ? client : "") == 0;
}

void onward_watch(struct onward *onward)
{
    if (onward->stream != NULL &&
        (stream_input(onward->stream).length > 0 || stream_fill(onward->stream) != STREAM_AGAIN))
        onward_close(onward);
}

void onward_close(struct onward *onward)
{
    stream_free(onward->stream);
    free(onward->permit);
    *onward = (struct onward){0};
}
