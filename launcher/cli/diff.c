/* postern diff: shows what a command changed, in a draft or in an undoable run. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/cli/changes.h"
#include "launcher/cli/pager.h"
#include "launcher/workspace/changes/show.h"
#include "policy/base/storage.h"

static bool write_page(struct review *review, const char *file, struct fault *fault)
{
    if (strcmp(file, "-") == 0)
        return show_html(review, stdout, fault);

    /* The command may have left a link at the name. */
    AUTO_CLOSE int fd =
        open(file, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    if (out == NULL)
        return errno == ELOOP ? fault_set(fault, "cannot write %s: it is a symbolic link", file)
                              : fault_errno(fault, "cannot write %s", file);
    (void)storage_take(&fd);

    const bool is_shown = show_html(review, out, fault);
    const bool is_written = !ferror(out);
    return ((fclose(out) == 0 && is_written) || fault_errno(fault, "cannot write %s", file)) &&
           is_shown;
}

static bool diff(struct changes_command *command, struct fault *fault)
{
    const struct arguments *arguments = command->arguments;
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    struct review *review = &command->review;
    struct show_style style = {.is_read = isatty(STDOUT_FILENO)};

    if (!changes_command_review(command, false, fault))
        return false;
    if (arguments_has(arguments, "html"))
        return write_page(review, arguments_value(arguments, "html"), fault);
    if (arguments_has(arguments, "json"))
        return show_json(review, stdout, fault);
    style.has_colour = style.is_read && (no_colour == NULL || no_colour[0] == '\0') &&
                       (terminal == NULL || strcmp(terminal, "dumb") != 0);

    struct pager pager = pager_start(command->tree.policy);
    const bool is_shown = (arguments_has(arguments, "stat") ? show_stat : show_patch)(
        review, style, pager.out, fault);
    pager_finish(&pager);
    return is_shown;
}

static int diff_main(const struct arguments *arguments)
{
    if (arguments_has(arguments, "stat") + arguments_has(arguments, "json") +
            arguments_has(arguments, "html") >
        1)
        return command_misused(arguments->command, "give only one of --stat, --json and --html");
    return changes_command_run(arguments, CHOOSE_EITHER, CHANGESET_READ, diff);
}

static const struct flag flags[] = {
    CHANGES_DRAFT_FLAG,
    {"stat", NULL, "one line for each file"},
    {"json", NULL, "one JSON object"},
    {"html", "FILE", "write one self-contained page"},
    {0},
};

const struct command cmd_diff = {
    .name = "diff",
    .operands = "[PATH...]",
    .summary = "show what a command changed, in a draft or an --undoable run",
    .details =
        "The output is a patch that git apply takes. Files that can run code on the host come\n"
        "first, marked with !. Files that git ignores are only named.\n\n"
        "Examples:\n"
        "  postern diff\n"
        "  postern diff --draft=tests --stat\n"
        "  postern diff --html /tmp/changes.html\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES,
    .main = diff_main,
};
