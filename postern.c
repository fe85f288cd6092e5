/* Dispatches to a subcommand. */
#include <stdio.h>
#include <string.h>

#include "policy/command/command.h"
#include "policy/text/fault.h"
#include "policy/text/spelling.h"

/* Each is defined in the cmd_NAME.c of its folder. */
extern const struct command cmd_run, cmd_proxy, cmd_env, cmd_log, cmd_review, cmd_allow, cmd_deny,
    cmd_check, cmd_config, cmd_trust, cmd_init, cmd_import, cmd_presets, cmd_clean, cmd_doctor,
    cmd_escalate;

static const struct command *const commands[] = {
    &cmd_run,     &cmd_proxy, &cmd_env,    &cmd_log,      &cmd_review, &cmd_allow,
    &cmd_deny,    &cmd_check, &cmd_config, &cmd_trust,    &cmd_init,   &cmd_import,
    &cmd_presets, &cmd_clean, &cmd_doctor, &cmd_escalate, NULL,
};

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

    if (argc < 2) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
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
