#include "launcher/cli/options.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/workspace/load.h"
#include "policy/config/places.h"

/* clang-format off */
const struct shared_flag options_shared[] = {
    {FLAGS_LISTEN, {"listen", "ADDR:PORT", "default: [proxy] listen, or 127.0.0.1:3128"},
     "proxy.listen"},
    {FLAGS_RULES, {"allow", "RULE", "allow a host, an address or a @preset"}, "network.allow"},
    {FLAGS_RULES, {"deny", "RULE", "refuse a host, whatever allows it"}, "network.deny"},
    {FLAGS_RULES, {"ask", NULL, "hold unlisted requests until you answer"}, "network.unlisted=ask"},
    {FLAGS_RULES, {"learn", NULL, "let unlisted hosts through, and record them"},
     "network.unlisted=allow"},
    {FLAGS_RULES, {"yolo", NULL, "the same as --learn"}, "network.unlisted=allow"},
    {FLAGS_RULES, {"secret", "NAME[=HOST,...]", "let a variable be used there but never seen"},
     NULL},
    {FLAGS_SANDBOX, {"mode", "MODE", "files: network, workspace (default) or strict"},
     "sandbox.mode"},
    {FLAGS_SANDBOX, {"tier", "TIER", "network: none, proxy-only (default) or open"},
     "network.tier"},
    {FLAGS_SANDBOX, {"publish", "[HOST_PORT:]PORT", "show a port inside on the host's loopback"},
     "network.publish"},
    {FLAGS_SANDBOX | FLAGS_PATHS, {"read", "PATH", "show a hidden file or folder"},
     "filesystem.read"},
    {FLAGS_SANDBOX | FLAGS_PATHS, {"write", "PATH", "make a file or folder writable"},
     "filesystem.write"},
    {FLAGS_SANDBOX, {"read-only", NULL, "let nothing be written in the workspace"},
     "filesystem.read_only=true"},
    {FLAGS_SANDBOX, {"env", "NAME[=VALUE]", "pass one of your variables in, or set one"},
     "environment.pass"},
    {FLAGS_SANDBOX, {"only", NULL, "grant only what these options do; your files still restrict"},
     NULL},
    {FLAGS_COMMAND, {"command", "NAME", "for that program and its [command] section"}, NULL},
    {FLAGS_CHANGES, {"draft", "[=NAME]", "work on a private copy, until postern apply"},
     "filesystem.changes=draft"},
    {FLAGS_CHANGES, {"undoable", NULL, "work in place, after a snapshot for postern undo"},
     "filesystem.changes=undoable"},
    {FLAGS_FILES, {"config", "FILE", "read FILE in place of your own postern.ini"}, NULL},
    {FLAGS_FILES, {"workspace", "DIR", "default: the git work tree, or this folder"}, NULL},
    {FLAGS_FILES, {"set", "SECTION.KEY=VALUE", "set any key of postern.ini(5)"}, NULL},
    {FLAGS_LOG, {"log", "FILE", "the log to use"}, "log.file"},
    {FLAGS_QUIET, {"quiet", NULL, "print no refusals and no summary"}, NULL},
    {0},
};
/* clang-format on */

/* A copy that lasts as long as `strings`. Out of memory it is "", and the list says so. */
static const char *keep(struct list *strings, struct slice text)
{
    list_add(strings, text);
    return strings->failed ? "" : strings->at[strings->count - 1];
}

/* Splits SECTION.KEY. A section with an argument is written "secret NAME" or "secret.NAME". */
static bool split_name(struct slice name, struct override *line, struct list *strings)
{
    const char *dot = memrchr(name.at, '.', name.length);

    if (dot == NULL)
        return false;

    const struct slice heading = {name.at, (size_t)(dot - name.at)};
    const struct slice section = {name.at, strcspn(name.at, ". ")};
    line->section = keep(strings, section);
    line->argument = keep(strings, slice_trim(slice_skip(heading, section.length + 1)));
    line->key = keep(strings, slice_trim(slice_skip(name, heading.length + 1)));
    return true;
}

static bool read_set(const char *typed, struct override *line, struct list *strings,
                     struct fault *fault)
{
    struct slice value = slice_of(typed);
    struct slice name;

    if (!slice_cut(&value, '=', &name) || !split_name(name, line, strings))
        return fault_set(fault, "--set: write SECTION.KEY=VALUE, as in limits.memory=4G");
    line->value = keep(strings, slice_trim(value));
    return true;
}

static void read_secret(const char *typed, struct override *line, struct list *strings)
{
    struct slice hosts = slice_of(typed);
    struct slice name;

    line->key = slice_cut(&hosts, '=', &name) ? "hosts" : "";
    line->section = "secret";
    line->argument = keep(strings, name);
    line->value = keep(strings, hosts);
    /* The usual complaint about a host would quote a secret that was pasted here by mistake. */
    line->complaint = "write a variable's name and the hosts that may see its value, as in "
                      "GITHUB_TOKEN=api.github.com,github.com";
}

bool options_add_path(const char *typed, struct buffer *out, struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};
    const bool starts_at_home = typed[0] == '~' && (typed[1] == '/' || typed[1] == '\0');

    buffer_add_text(&path, typed);
    if (typed[0] == '\0')
        return fault_set(fault, "a path is empty");
    if (!starts_at_home && !places_make_absolute(&path, NULL, fault))
        return false;
    for (size_t i = 0; i < path.length; i++)
        buffer_add(out, path.at[i] == '$' ? slice_of("$$") : (struct slice){&path.at[i], 1});
    return (!path.failed && !out->failed) || fault_memory(fault);
}

static bool read_shorthand(const struct given_flag *given, struct override *line,
                           struct list *strings, struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};
    struct slice fixed = slice_of(given->shared->sets);
    struct slice name;

    line->value = slice_cut(&fixed, '=', &name) ? fixed.at : given->value;
    (void)split_name(name, line, strings);
    if (strcmp(given->name, "env") == 0 && strchr(given->value, '=') != NULL) {
        line->key = "set";
        line->is_one_item = true;
    } else if (strcmp(given->name, "read") == 0 || strcmp(given->name, "write") == 0) {
        if (!options_add_path(given->value, &path, fault))
            return fault_set(fault, "%s: %s", line->origin, fault->text);
        line->value = keep(strings, buffer_slice(&path));
        line->is_one_item = true;
    }
    return true;
}

/* Leaves the line's key NULL for an option that stands for no line. */
static bool read_option(const struct given_flag *given, struct override *line, struct list *strings,
                        struct fault *fault)
{
    AUTO_BUFFER struct buffer origin = {0};

    buffer_printf(&origin, "--%s", given->name);
    *line = (struct override){.origin = keep(strings, buffer_slice(&origin))};
    if (origin.failed)
        return fault_memory(fault);
    if (strcmp(given->name, "set") == 0)
        return read_set(given->value, line, strings, fault);
    if (strcmp(given->name, "secret") == 0)
        read_secret(given->value, line, strings);
    else if (given->shared->sets != NULL)
        return read_shorthand(given, line, strings, fault);
    return true;
}

struct policy *options_load_for(const struct arguments *arguments, struct policy_request request,
                                struct fault *fault)
{
    AUTO_LIST struct list strings = {0};
    struct override *lines = calloc(arguments->flag_count + 1, sizeof(*lines));
    bool read = lines != NULL || fault_memory(fault);

    request.user_file = arguments_value(arguments, "config");
    request.workspace = arguments_value(arguments, "workspace");
    request.only = arguments_has(arguments, "only");
    request.overrides = lines;
    request.override_count = 0;
    for (size_t i = 0; read && i < arguments->flag_count; i++) {
        struct override *line = &lines[request.override_count];
        if (arguments->flags[i].shared == NULL)
            continue;
        read = read_option(&arguments->flags[i], line, &strings, fault);
        request.override_count += line->key != NULL;
    }
    read = read && (!strings.failed || fault_memory(fault));

    struct policy *policy = read ? load_policy_for_workspace(request, fault) : NULL;
    free(lines);
    return policy;
}

struct policy *options_load_policy(const struct arguments *arguments, unsigned load,
                                   struct fault *fault)
{
    const char *program = arguments_value(arguments, "command");

    if (program == NULL || policy_is_program_name(slice_of(program)))
        return options_load_for(
            arguments, (struct policy_request){.program = program, .options = load}, fault);
    fault_format(fault, 0, "--command takes one program's name, with no folder or argument");
    return NULL;
}
