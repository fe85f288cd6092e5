#include "launcher/cli/command.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/options.h"
#include "launcher/cli/unported.h"
#include "policy/base/spelling.h"

enum {
    FLAGS_MAX = 48,
    HELP_COLUMN = 30
};

static const struct flag help_flag = {"help", NULL, "show this text"};

struct known_flags {
    const struct flag *at[FLAGS_MAX];
    const struct shared_flag *shared[FLAGS_MAX]; /* NULL for one of the command's own */
    size_t count;
};

static bool is_optional(const struct flag *flag)
{
    return flag->value != NULL && flag->value[0] == '[' && flag->value[1] == '=';
}

/* A command's own flag takes the place of a shared one with the same name. */
static void add_flag(struct known_flags *known, const struct flag *flag,
                     const struct shared_flag *shared)
{
    for (size_t i = 0; i < known->count; i++)
        if (strcmp(known->at[i]->name, flag->name) == 0)
            return;
    if (known->count == FLAGS_MAX)
        abort();
    known->shared[known->count] = shared;
    known->at[known->count++] = flag;
}

static struct known_flags flags_of(const struct command *command)
{
    struct known_flags known = {0};

    for (const struct flag *own = command->flags; own != NULL && own->name != NULL; own++)
        add_flag(&known, own, NULL);
    for (const struct shared_flag *each = options_shared; each->flag.name != NULL; each++)
        if (command->shared_flags & each->set)
            add_flag(&known, &each->flag, each);
    add_flag(&known, &help_flag, NULL);
    return known;
}

static int print_help(const struct command *command)
{
    const struct known_flags known = flags_of(command);

    printf("postern %s: %s\n\nUsage: postern %s [OPTIONS]%s%s\n\nOptions:\n", command->name,
           command->summary, command->name, command->operands != NULL ? " " : "",
           command->operands != NULL ? command->operands : "");
    for (size_t i = 0; i < known.count; i++) {
        const struct flag *flag = known.at[i];
        const int used = printf("  --%s%s%s", flag->name, is_optional(flag) ? "" : " ",
                                flag->value != NULL ? flag->value : "");
        printf("%*s %s\n", used < HELP_COLUMN ? HELP_COLUMN - used : 0, "", flag->help);
    }
    printf("\n%s", command->details);
    return STATUS_OK;
}

static int usage_status(const struct command *command)
{
    return command->wraps_command ? STATUS_OWN_FAILURE : STATUS_USAGE;
}

int command_misused(const struct command *command, const char *format, ...)
{
    char text[FAULT_MAX];
    va_list values;

    va_start(values, format);
    (void)vsnprintf(text, sizeof(text), format, values);
    va_end(values);
    fault_say("%s (see: postern %s --help)", text, command->name);
    return usage_status(command);
}

static const struct flag *find_flag(const struct command *command, struct slice typed,
                                    const struct shared_flag **shared, struct fault *fault)
{
    const struct known_flags known = flags_of(command);
    const bool is_long = slice_starts(typed, "--");
    struct spelling spelling = {.typed = slice_skip(typed, is_long ? 2 : 1)};

    if (slice_is(typed, "-h"))
        return &help_flag;
    for (size_t i = 0; i < known.count; i++) {
        if (is_long && slice_is(spelling.typed, known.at[i]->name)) {
            *shared = known.shared[i];
            return known.at[i];
        }
        spelling_offer(&spelling, known.at[i]->name);
    }
    if (spelling_is_close(&spelling))
        fault_format(fault, 0, "unknown option %.*s; did you mean --%s?", SLICE_ARGS(typed),
                     spelling.nearest);
    else
        fault_format(fault, 0, "unknown option %.*s", SLICE_ARGS(typed));
    return NULL;
}

/* Reads the flag at `**words`, and its value, leaving `*words` on the last word used. */
static bool take_flag(struct arguments *arguments, char ***words, struct fault *fault)
{
    struct slice rest = slice_of(**words);
    struct slice typed;
    const bool joined = slice_cut(&rest, '=', &typed);
    const struct shared_flag *shared = NULL;
    const struct flag *flag = find_flag(arguments->command, typed, &shared, fault);
    const char *value = rest.at;

    if (flag == NULL)
        return false;
    if (flag->value == NULL && joined)
        return fault_set(fault, "--%s takes no value", flag->name);
    if (flag->value != NULL && !joined && !is_optional(flag)) {
        value = *++*words;
        if (value == NULL || strncmp(value, "--", 2) == 0)
            return fault_set(fault, "--%s needs a value: --%s %s", flag->name, flag->name,
                             flag->value);
    }
    arguments->flags[arguments->flag_count++] = (struct given_flag){flag->name, value, shared};
    return true;
}

static bool parse(struct arguments *arguments, char **words, struct fault *fault)
{
    const struct command *command = arguments->command;
    bool flags_ended = false;

    for (; *words != NULL; words++) {
        const char *word = *words;
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = arguments->has_dashes = true;
        } else if (!flags_ended && word[0] == '-' && word[1] != '\0') {
            if (!take_flag(arguments, &words, fault))
                return false;
        } else if (command->operands == NULL) {
            return fault_set(fault, "unexpected argument \"%s\"", word);
        } else {
            arguments->operands[arguments->operand_count++] = *words;
            flags_ended |= command->wraps_command;
        }
    }
    return true;
}

int command_run(const struct command *command, size_t count, char **words)
{
    struct arguments arguments = {
        .command = command,
        .flags = calloc(count + 1, sizeof(struct given_flag)),
        .operands = calloc(count + 1, sizeof(char *)),
    };
    struct fault fault = {"out of memory"};
    const char *lacking;
    int status;

    if (arguments.flags == NULL || arguments.operands == NULL || !parse(&arguments, words, &fault))
        status = command_misused(command, "%s", fault.text);
    else if (arguments_has(&arguments, help_flag.name))
        status = print_help(command);
    else if ((lacking = unported_find(&arguments)) != NULL)
        status = command_misused(command, "%s", lacking);
    else
        status = command->main(&arguments);
    free(arguments.flags);
    free(arguments.operands);

    if ((fflush(stdout) != 0 || ferror(stdout)) && status == STATUS_OK) {
        fault_say("cannot write to standard output: %s", strerror(errno));
        status = STATUS_FAILED;
    }
    return status;
}

const char *arguments_value(const struct arguments *arguments, const char *name)
{
    for (size_t i = arguments->flag_count; i > 0; i--)
        if (strcmp(arguments->flags[i - 1].name, name) == 0)
            return arguments->flags[i - 1].value;
    return NULL;
}

bool arguments_has(const struct arguments *arguments, const char *name)
{
    return arguments_value(arguments, name) != NULL;
}
