/* postern env: prints the variables that point clients at `postern proxy`. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/options.h"
#include "policy/base/clock.h"
#include "policy/net/roots.h"
#include "policy/net/variables.h"
#include "proxy/secrets/secrets.h"
#include "proxy/tls/material.h"
#include "proxy/tls/store.h"

/* In `postern proxy & eval "$(postern env)"` the proxy may not have made its stand-ins yet. */
enum {
    STAND_IN_PAUSE_MS = 20,
    STAND_IN_WAIT_MS = 3000,
};

struct shell {
    const char *name;
    /* False for a value that this shell would change, or take for a command. */
    bool (*assign)(struct slice name, const char *value, struct buffer *out);
};

static bool assign_in_sh(struct slice name, const char *value, struct buffer *out)
{
    buffer_printf(out, "export %.*s=", SLICE_ARGS(name));
    buffer_add_shell_word(out, value);
    buffer_add_byte(out, '\n');
    return true;
}

/* The semicolon is for `eval (postern env --shell fish)`, which joins the lines. */
static bool assign_in_fish(struct slice name, const char *value, struct buffer *out)
{
    buffer_printf(out, "set -gx %.*s '", SLICE_ARGS(name));
    for (; *value != '\0'; value++) {
        if (*value == '\'' || *value == '\\')
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, *value);
    }
    buffer_add_text(out, "';\n");
    return true;
}

/* Whether it has only printable ASCII, and none of `special`. */
static bool is_plain(struct slice text, const char *special)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.at[i] < ' ' || text.at[i] > '~' || strchr(special, text.at[i]) != NULL)
            return false;
    return true;
}

/* PowerShell reads a program's output in the console's code page, so only ASCII is written. */
static bool assign_in_powershell(struct slice name, const char *value, struct buffer *out)
{
    buffer_printf(out, "$env:%.*s = ", SLICE_ARGS(name));
    if (is_plain(slice_of(value), "'")) {
        buffer_printf(out, "'%s'\n", value);
        return true;
    }
    buffer_add_text(out, "[uri]::UnescapeDataString('");
    for (; *value != '\0'; value++)
        buffer_printf(out, is_plain((struct slice){value, 1}, "'%") ? "%c" : "%%%02X",
                      (unsigned char)*value);
    buffer_add_text(out, "')\n");
    return true;
}

/* No one way to escape these works both at a prompt and in a batch file. */
static bool assign_in_cmd(struct slice name, const char *value, struct buffer *out)
{
    buffer_printf(out, "set \"%.*s=%s\"\r\n", SLICE_ARGS(name), value);
    return is_plain(slice_of(value), "\"%!");
}

static const struct shell *find_shell(const char *name)
{
    static const struct shell shells[] = {
        {"sh", assign_in_sh},
        {"bash", assign_in_sh},
        {"zsh", assign_in_sh},
        {"fish", assign_in_fish},
        {"powershell", assign_in_powershell},
        {"pwsh", assign_in_powershell},
        {"cmd", assign_in_cmd},
    };

    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (strcmp(name, shells[i].name) == 0)
            return &shells[i];
    return NULL;
}

static bool add_proxy(const struct policy *policy, struct list *variables, struct fault *fault)
{
    AUTO_BUFFER struct buffer url = {0};
    struct target listen = policy->proxy.listen;
    char text[TARGET_TEXT_SIZE];

    /* A listener on every address is reached on loopback. */
    if (strcmp(listen.host, "0.0.0.0") == 0)
        (void)target_from_host(&listen, slice_of("127.0.0.1"), listen.port);
    else if (strcmp(listen.host, "::") == 0)
        (void)target_from_host(&listen, slice_of("::1"), listen.port);
    buffer_printf(&url, "%s://%s", policy->proxy.certificate != NULL ? "https" : "http",
                  target_format(&listen, text));
    if (url.failed)
        return fault_memory(fault);
    variables_for_proxy(variables, url.at);
    list_set_variable(variables, POLICY_OWN_PROXY_VARIABLE, url.at);
    return true;
}

static bool add_authority(const struct policy *policy, struct list *variables, struct fault *fault)
{
    AUTO_BUFFER struct buffer bundle = {0};

    if (!rules_inspect_any(policy->network.rules))
        return true;
    store_path(policy, STORE_BUNDLE, &bundle);
    if (bundle.failed)
        return fault_memory(fault);
    roots_set_variables(variables, bundle.at);
    return material_publish_authority(policy, fault);
}

/* Whether a proxy started from this shell would keep that stand-in, as far as the shell shows. */
static bool is_current(const struct secret *secret, const struct buffer *stand_in)
{
    const char *value = secret->source == SECRET_FROM_ENV ? getenv(secret->name) : NULL;

    return stand_in->length > 0 &&
           (value == NULL ||
            secrets_stand_in_suits(buffer_slice(stand_in), slice_trim(slice_of(value))));
}

static bool add_stand_in(const struct policy *policy, const struct secret *secret, int64_t deadline,
                         struct list *variables, struct fault *fault)
{
    AUTO_BUFFER struct buffer stand_in = {0};

    for (;;) {
        buffer_truncate(&stand_in, 0);
        if (!secrets_read_kept(policy, secret->name, &stand_in, fault))
            return false;
        if (is_current(secret, &stand_in) || clock_now_ms() > deadline)
            break;
        (void)poll(NULL, 0, STAND_IN_PAUSE_MS);
    }
    if (stand_in.length == 0)
        return fault_set(fault, "secret %s has no stand-in yet: start \"postern proxy\" first",
                         secret->name);
    list_set_variable(variables, secret->name, stand_in.at);
    return true;
}

static bool print_variables(const struct policy *policy, const struct shell *shell,
                            struct fault *fault)
{
    AUTO_LIST struct list variables = {0};
    AUTO_BUFFER struct buffer script = {0};

    if (!add_proxy(policy, &variables, fault) || !add_authority(policy, &variables, fault))
        return false;

    const int64_t deadline = clock_now_ms() + clock_limit("STORE", STAND_IN_WAIT_MS);
    for (size_t i = 0; i < policy->secret_count; i++)
        if (!add_stand_in(policy, &policy->secrets[i], deadline, &variables, fault))
            return false;
    for (size_t i = 0; i < variables.count; i++) {
        struct slice value = slice_of(variables.at[i]);
        struct slice name;

        (void)slice_cut(&value, '=', &name);
        if (!shell->assign(name, value.at, &script))
            return fault_set(fault, "%s would misread the value of %.*s: use --shell powershell",
                             shell->name, SLICE_ARGS(name));
    }
    if (variables.failed || script.failed)
        return fault_memory(fault);
    return (fputs(buffer_text(&script), stdout) >= 0 && fflush(stdout) == 0) ||
           fault_errno(fault, "cannot write to standard output");
}

static int env_main(const struct arguments *arguments)
{
    const char *name = arguments_value(arguments, "shell");
    const struct shell *shell = find_shell(name != NULL ? name : "sh");
    struct fault fault;

    if (shell == NULL)
        return command_misused(arguments->command,
                               "--shell takes sh, fish, powershell or cmd, not \"%s\"", name);
    AUTO_POLICY struct policy *policy = options_load_policy(arguments, 0, &fault);
    if (policy != NULL && print_variables(policy, shell, &fault))
        return STATUS_OK;
    fault_say("%s", fault.text);
    return policy == NULL ? STATUS_USAGE : STATUS_FAILED;
}

static const struct flag env_flags[] = {
    {"shell", "SHELL", "sh (default; also for bash and zsh), fish, powershell or cmd"},
    {0},
};

const struct command cmd_env = {
    .name = "env",
    .summary = "print the variables that point clients at \"postern proxy\"",
    .details = "Give it the same options as the proxy. Where hosts are inspected it also sets the\n"
               "variables that name trusted roots, and each secret's variable to its stand-in.\n"
               "A program can ignore these variables; \"postern run\" leaves it no other route.\n"
               "\n"
               "Examples:\n"
               "  postern proxy &\n"
               "  eval \"$(postern env)\"\n"
               "  postern env --shell fish | source\n"
               "  postern env --shell powershell | Invoke-Expression\n"
               "  for /f \"delims=\" %L in ('postern env --shell cmd') do @%L\n",
    .flags = env_flags,
    /* The same as the proxy has. */
    .shared_flags = FLAGS_LISTEN | FLAGS_FILES | FLAGS_RULES | FLAGS_LOG | FLAGS_QUIET,
    .main = env_main,
};
