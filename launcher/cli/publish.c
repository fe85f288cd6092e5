/* postern publish: shows a port of a running sandbox on the host's loopback. */
#include <stdio.h>

#include "launcher/cli/running.h"
#include "policy/base/storage.h"
#include "policy/config/value.h"

static bool publish(const struct arguments *arguments, const char *name,
                    struct port_mapping mapping, struct fault *fault)
{
    AUTO_RUNNING struct running running = {.folder = -1};
    AUTO_RUNS_REPLY struct runs_reply reply = {.fd = -1};
    const struct slice body = {(const char *)&mapping, sizeof(mapping)};
    const json_t *run =
        running_find(&running, arguments, fault) ? running_choose(&running, name, fault) : NULL;
    AUTO_CLOSE int connection =
        run != NULL ? running_ask(&running, run, RUNS_PUBLISH, body, &reply, fault) : -1;

    if (connection >= 0)
        printf("Port %u of run %s is at http://localhost:%u\n", mapping.port,
               running_text(run, "run"), mapping.host_port);
    return connection >= 0;
}

static int publish_main(const struct arguments *arguments)
{
    const size_t count = arguments->operand_count;
    struct port_mapping mapping;
    struct fault fault;

    if (count == 0 || count > 2)
        return command_misused(arguments->command, "give one port, as PORT or HOST_PORT:PORT");
    if (!value_port_mapping(slice_of(arguments->operands[count - 1]), &mapping, &fault))
        return command_misused(arguments->command, "%s", fault.text);
    if (publish(arguments, count == 2 ? arguments->operands[0] : NULL, mapping, &fault))
        return STATUS_OK;
    fault_say("%s", fault.text);
    return STATUS_FAILED;
}

const struct command cmd_publish = {
    .name = "publish",
    .operands = "[RUN] [HOST_PORT:]PORT",
    .summary = "reach a server in a running sandbox from this machine",
    .details =
        "PORT inside then answers at HOST_PORT on this machine's loopback, until the run\n"
        "ends. RUN is an id from \"postern ps\", or its beginning; it can be left out if this\n"
        "workspace has only one.\n\n"
        "Examples:\n"
        "  postern publish 3000\n"
        "  postern publish 8080:3000    when another project has port 3000\n",
    .flags = (const struct flag[]){RUNNING_WORKSPACE_FLAG, {0}},
    .main = publish_main,
};
