/* Describes a subcommand in a table, from which its options are parsed and its help is printed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "policy/base/status.h"

struct flag {
    const char *name;  /* without its dashes; NULL ends a table */
    const char *value; /* what the help calls its value: NULL for none, "[=NAME]" if optional */
    const char *help;
};

/* Sets of flags that several commands share. options.c has their table. */
enum shared_flags {
    FLAGS_FILES = 1 << 0,   /* --config --workspace --set */
    FLAGS_RULES = 1 << 1,   /* --allow --deny --ask --learn --yolo --secret */
    FLAGS_SANDBOX = 1 << 2, /* --mode --tier --publish --only --read-only --env, and FLAGS_PATHS */
    FLAGS_LOG = 1 << 3,     /* --log */
    FLAGS_QUIET = 1 << 4,   /* --quiet */
    FLAGS_LISTEN = 1 << 5,  /* --listen */
    FLAGS_COMMAND = 1 << 6, /* --command */
    FLAGS_PATHS = 1 << 7,   /* --read --write */
    FLAGS_CHANGES = 1 << 8, /* --draft --undoable */
};

struct given_flag {
    const char *name;
    const char *value;                /* "" for a flag that was given none */
    const struct shared_flag *shared; /* NULL for one of the command's own */
};

struct arguments {
    const struct command *command;
    struct given_flag *flags; /* in the order given */
    size_t flag_count;
    char **operands; /* ends with NULL */
    size_t operand_count;
    bool has_dashes; /* the options were ended by "--" */
};

/* Each launcher/cli/NAME.c exports one of these, called cmd_NAME. */
struct command {
    const char *name;
    const char *operands; /* for the usage line; NULL when it takes none */
    const char *summary;  /* one line, in lower case */
    const char *details;  /* paragraphs and examples, shown after the flags */
    const struct flag *flags;
    unsigned shared_flags;
    bool wraps_command; /* flags end at the first operand, and bad usage is STATUS_OWN_FAILURE */
    int (*main)(const struct arguments *arguments);
};

/* Parses the words after the command's name and runs it, or prints its help. Returns the status. */
int command_run(const struct command *command, size_t count, char **words);

/* Says what is wrong with the usage and where help is. Returns the status to exit with. */
int command_misused(const struct command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The value last given for a flag, or NULL. */
const char *arguments_value(const struct arguments *arguments, const char *name);
bool arguments_has(const struct arguments *arguments, const char *name);
