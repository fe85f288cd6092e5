/* Dispatches to a subcommand. */
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "launcher/cli/command.h"
#include "launcher/sandbox.h"
#include "policy/base/fault.h"
#include "policy/base/helper.h"
#include "policy/base/spelling.h"
#include "proxy/proxy.h"

/* Each is defined in launcher/cli/NAME.c. */
extern const struct command cmd_run, cmd_proxy, cmd_env, cmd_log, cmd_review, cmd_allow, cmd_deny,
    cmd_check, cmd_config, cmd_trust, cmd_init, cmd_import, cmd_presets, cmd_clean, cmd_diff,
    cmd_apply, cmd_discard, cmd_undo, cmd_drafts, cmd_doctor, cmd_escalate, cmd_ps, cmd_enter,
    cmd_stop, cmd_publish;

static const struct command *const commands[] = {
    &cmd_run,     &cmd_ps,    &cmd_enter,   &cmd_stop,     &cmd_publish, &cmd_proxy, &cmd_env,
    &cmd_diff,    &cmd_apply, &cmd_discard, &cmd_undo,     &cmd_drafts,  &cmd_log,   &cmd_review,
    &cmd_allow,   &cmd_deny,  &cmd_check,   &cmd_config,   &cmd_trust,   &cmd_init,  &cmd_import,
    &cmd_presets, &cmd_clean, &cmd_doctor,  &cmd_escalate, NULL,
};

/* The processes that postern starts by executing itself under another name. */
static const struct {
    const char *name;
    int (*main)(void);
} helpers[] = {
    {PROXY_PROCESS_NAME, proxy_process},
    {sandbox_process_name, sandbox_process},
};

static int run_helper(const char *name, int (*helper_main)(void))
{
    struct fault fault;

    if (helper_enter(name, &fault))
        return helper_main();
    fault_say("%s", fault.text);
    return STATUS_USAGE;
}

static void print_overview(FILE *out)
{
    (void)fputs("postern: run a command with an allowlisting proxy as its only network route\n\n"
                "Usage: postern COMMAND [OPTIONS]\n\nCommands:\n",
                out);
    for (const struct command *const *each = commands; *each != NULL; each++)
        (void)fprintf(out, "  %-10s%s\n", (*each)->name, (*each)->summary);
    (void)fputs("\nExamples:\n"
                "  postern run --allow github.com -- git fetch\n"
                "  postern log\n"
                "  postern allow pypi.org\n\n"
                "More: postern COMMAND --help, postern(1), postern.ini(5)\n",
                out);
}

static const struct command *find_command(const char *name)
{
    struct spelling spelling = {.typed = slice_of(name)};

    for (const struct command *const *each = commands; *each != NULL; each++) {
        if (strcmp((*each)->name, name) == 0)
            return *each;
        spelling_offer(&spelling, (*each)->name);
    }
    if (spelling_is_close(&spelling))
        fault_say("unknown command \"%s\"; did you mean \"%s\"?", name, spelling.nearest);
    else
        fault_say("unknown command \"%s\" (see: postern --help)", name);
    return NULL;
}

int main(int argc, char **argv)
{
    char help[] = "--help";
    char *only_help[] = {help, NULL};

    /* jansson would otherwise open /dev/urandom at first use, which a confined process cannot. */
    json_object_seed(0);
    for (size_t i = 0; argc == 1 && i < COUNT_OF(helpers); i++)
        if (strcmp(argv[0], helpers[i].name) == 0)
            return run_helper(helpers[i].name, helpers[i].main);
    if (argc < 2) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    /* Not a command for users: an agent reaches it through the bwrap on its PATH. */
    if (argc > 2 && strcmp(argv[1], "bwrap") == 0)
        return sandbox_bwrap(argv[2], argv + 3);
    if (strcmp(argv[1], "--version") == 0)
        return puts(PACKAGE_STRING) < 0 || fflush(stdout) != 0 ? STATUS_FAILED : STATUS_OK;

    const bool wants_help =
        strcmp(argv[1], help) == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0;
    if (wants_help && argc == 2) {
        print_overview(stdout);
        return fflush(stdout) != 0 ? STATUS_FAILED : STATUS_OK;
    }

    const struct command *command = find_command(argv[wants_help ? 2 : 1]);
    if (command == NULL)
        return STATUS_USAGE;
    return wants_help ? command_run(command, 1, only_help)
                      : command_run(command, (size_t)argc - 2, argv + 2);
}
