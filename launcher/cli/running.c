#include "launcher/cli/running.h"

#include <string.h>

#include "launcher/cli/options.h"
#include "logs/inside.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"

bool running_find(struct running *running, const struct arguments *arguments, struct fault *fault)
{
    *running = (struct running){.folder = -1};
    /* Only for a clear message. What keeps a sandbox out is in runs.h. */
    if (inside_sandbox())
        return fault_set(fault, "%s is for the user, outside the sandbox",
                         arguments->command->name);
    running->policy = options_load_policy(arguments, LOAD_NO_LAYERS, fault);
    if (running->policy != NULL)
        running->folder = runs_open(running->policy->places.state_folder, fault);
    if (running->folder >= 0)
        running->all = runs_describe_all(running->folder, fault);
    return running->all != NULL;
}

const char *running_text(const json_t *run, const char *key)
{
    const char *text = json_string_value(json_object_get(run, key));

    return text != NULL ? text : "";
}

static bool is_meant(const struct running *running, const json_t *run, const char *name)
{
    const char *here = running->policy->places.workspace_id;

    if (name != NULL)
        return name[0] != '\0' && slice_starts(slice_of(running_text(run, "run")), name);
    return json_object_get(run, "workspace_id") != NULL &&
           strcmp(running_text(run, "workspace_id"), here != NULL ? here : "") == 0;
}

const json_t *running_choose(const struct running *running, const char *name, struct fault *fault)
{
    AUTO_BUFFER struct buffer choices = {0};
    const json_t *chosen = NULL;
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(running->all); i++) {
        const json_t *run = json_array_get(running->all, i);
        const char *program = json_string_value(json_array_get(json_object_get(run, "command"), 0));

        if (!is_meant(running, run, name))
            continue;
        buffer_printf(&choices, "%s%s (%s)", count++ > 0 ? ", " : "", running_text(run, "run"),
                      program != NULL ? path_name(program) : running_text(run, "state"));
        chosen = run;
    }
    if (count > 1)
        fault_format(fault, 0, "%zu running sandboxes fit; name one of them: %s", count,
                     buffer_text(&choices));
    else if (count == 0 && name != NULL)
        fault_format(fault, 0, "no running sandbox is called \"%s\" (see: postern ps)", name);
    else if (count == 0 && json_array_size(running->all) > 0)
        fault_format(fault, 0,
                     "no sandbox is running in this workspace; name one from: postern ps");
    else if (count == 0)
        fault_format(fault, 0, "no sandbox is running; start one with: postern run");
    return count == 1 ? chosen : NULL;
}

int running_ask(const struct running *running, const json_t *run, enum runs_request request,
                struct slice body, struct runs_reply *reply, struct fault *fault)
{
    const char *id = running_text(run, "run");

    if (strcmp(running_text(run, "state"), "suspended") == 0) {
        fault_format(fault, 0, "run %s is suspended: continue it first, with fg or bg", id);
        return -1;
    }

    AUTO_CLOSE int connection = runs_send(running->folder, id, request, body, fault);
    return connection >= 0 && runs_receive(connection, id, reply, fault) ? storage_take(&connection)
                                                                         : -1;
}

void running_free(struct running *running)
{
    json_decref(running->all);
    storage_close(&running->folder);
    policy_free(running->policy);
}
