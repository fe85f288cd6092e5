#include "launcher/cli/consent.h"

#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#include "policy/base/slice.h"

bool consent_ask(const struct arguments *arguments, const char *question, struct fault *fault)
{
    char line[64] = "";
    struct slice answer;

    if (arguments_has(arguments, "yes"))
        return true;
    (void)fflush(stdout);
    if (!isatty(STDIN_FILENO))
        return fault_set(fault, "nothing was changed: there is no terminal to ask on; to agree, "
                                "add --yes");
    /* What was typed before the question was shown does not answer it. */
    (void)tcflush(STDIN_FILENO, TCIFLUSH);
    (void)fprintf(stderr, "%s [y/N] ", question);

    struct slice typed = slice_of(fgets(line, sizeof(line), stdin) != NULL ? line : "");
    (void)slice_cut(&typed, '\n', &answer);
    answer = slice_trim(answer);
    return slice_is_nocase(answer, "y") || slice_is_nocase(answer, "yes") ||
           fault_set(fault, "nothing was changed");
}
