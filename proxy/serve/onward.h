/* The connection to a host that one client's requests share, for as long as they name that host. */
#pragma once

#include "proxy/gate/permit.h"
#include "proxy/http/request.h"

/* Zero is none. */
struct onward {
    struct stream *stream;
    struct permit *permit;
    bool is_secure;
    bool wants_whole_url; /* it is an upstream proxy */
    char client[RECORD_NAME_SIZE];
};

/* Whether it was opened for that client and leads where the request goes. */
bool onward_suits(const struct onward *onward, const struct request *request, const char *client);

/* Between responses: closes it if the host has closed, or has spoken out of turn. */
void onward_watch(struct onward *onward);

void onward_close(struct onward *onward);
