#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launcher/cli/command.h"
#include "policy/base/naming.h"
#include "policy/base/storage.h"
#include "policy/config/sources.h"
#include "policy/import/import.h"

/* A pipe will do as well as a file. */
static bool read_input(const char *path, struct buffer *text, struct fault *fault)
{
    AUTO_BUFFER struct buffer file = {0};

    buffer_add_text(&file, path);
    if (!naming_accept(&file, fault))
        return false;

    AUTO_CLOSE int fd =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(buffer_text(&file), O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && storage_read_fd(fd, SOURCES_SIZE_MAX, text))
        return true;
    if (errno == EFBIG)
        return fault_set(fault, "cannot read %s: it is larger than %d MiB", path,
                         SOURCES_SIZE_MAX >> 20);
    return fault_errno(fault, "cannot read %s", path);
}

static int import_main(const struct arguments *arguments)
{
    AUTO_IMPORT struct import import = {.list_denies = arguments_has(arguments, "deny")};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer ini = {0};
    const char *path = arguments->operands[0];
    size_t commented = 0;
    struct fault fault;

    if (arguments->operand_count != 1)
        return command_misused(arguments->command, "name one file, or - for standard input");
    if (!read_input(path, &text, &fault)) {
        fault_say("%s", fault.text);
        return STATUS_USAGE;
    }
    if (!import_read(&import, buffer_slice(&text), &fault)) {
        fault_say("%s:%s", path, fault.text);
        return STATUS_USAGE;
    }
    for (size_t i = 0; i < import.notes.count; i++)
        fault_say("%s", import.notes.at[i]);
    for (size_t i = 0; i < import.count; i++)
        commented += import.rules[i].why != NULL;
    if (commented > 0)
        fault_say("%s: some grants are printed commented out, each with its reason", path);
    import_format(&import, &ini);
    if (ini.length == 0 || ini.failed) {
        fault_say("%s: %s", path, ini.failed ? "out of memory" : "found no rule to carry over");
        return STATUS_FAILED;
    }
    (void)fputs(ini.at, stdout);
    return STATUS_OK;
}

static const struct flag flags[] = {
    {"deny", NULL, "a plain list is of hosts to refuse"},
    {0},
};

const struct command cmd_import = {
    .name = "import",
    .operands = "FILE",
    .summary = "print another tool's rules as INI",
    .details = "Reads the settings JSON of Claude Code or sandbox-runtime, a squid.conf with\n"
               "dstdomain lists, or a plain list of hosts. It changes no file, and names on\n"
               "standard error each item that it could not carry over. A grant that opens\n"
               "your machine, or that is wider here than there, is printed commented out.\n\n"
               "Examples:\n"
               "  postern import ~/.srt-settings.json >> ~/.config/postern/postern.ini\n"
               "  postern import --deny blocked.txt\n",
    .flags = flags,
    .main = import_main,
};
