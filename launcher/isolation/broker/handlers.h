/* The broker's parts, and a handler for each kind of call. Each returns as call_answer takes. */
#pragma once

#include "launcher/isolation/broker/broker.h"
#include "launcher/isolation/broker/call.h"
#include "launcher/isolation/broker/connector.h"

struct broker {
    struct launch *launch;
    const struct rules *rules;
    pid_t ancestor;
    int listener;
    struct event *calls;
    struct copies *copies;   /* NULL with namespaces, where sockets are borrowed */
    struct servers *servers; /* those that listen inside */
    struct gate *gate;       /* NULL unless the broker is the way to the proxy */
    struct connector *connector;
    uint64_t programs_reported;
};

int broker_socket(struct broker *broker, const struct call *call);
int broker_bind(struct broker *broker, const struct call *call);
int broker_listen(struct broker *broker, const struct call *call);
int broker_connect(struct broker *broker, const struct call *call);
int broker_set_linger(struct broker *broker, const struct call *call);
int broker_signal(struct broker *broker, const struct call *call);
int broker_open_terminal(struct broker *broker, const struct call *call);

/* The connector's callback. */
connector_callback broker_connected;

/* chmod, chown, utimensat and their kin, which Landlock does not see. */
bool broker_handles_metadata(int number);
int broker_change_metadata(struct broker *broker, const struct call *call);
