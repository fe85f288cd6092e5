#include "launcher/cli/pager.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/base/fd.h"
#include "policy/base/storage.h"
#include "policy/files/outside.h"

static pid_t spawn(const char *program, char *const *words, char *const *variables, int input)
{
    posix_spawn_file_actions_t actions;
    pid_t pid = -1;

    if (posix_spawn_file_actions_init(&actions) != 0)
        return -1;
    if (posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) != 0 ||
        posix_spawn(&pid, program, &actions, NULL, words, variables) != 0)
        pid = -1;
    (void)posix_spawn_file_actions_destroy(&actions);
    return pid;
}

/* The pager runs outside, so like any such program it must be one that no sandbox could write. */
struct pager pager_start(const struct policy *policy)
{
    const char *chosen = getenv("PAGER");
    AUTO_LIST struct list words = {0}, variables = {0};
    AUTO_BUFFER struct buffer program = {0};
    struct fault ignored;
    int ends[2];

    if (!isatty(STDOUT_FILENO) || !policy_split_words(chosen != NULL ? chosen : "less", &words) ||
        words.count == 0 || !outside_find(policy, words.at[0], &program, &ignored))
        return (struct pager){stdout, -1};
    outside_environment(policy, false, &variables);
    if (list_variable(&variables, "LESS") == NULL)
        list_set_variable(&variables, "LESS", "FRX");
    if (variables.failed || words.failed || !fd_pipe(ends, 0))
        return (struct pager){stdout, -1};

    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    struct pager pager = {fdopen(writer, "w"), -1};
    if (pager.out == NULL)
        return (struct pager){stdout, -1};
    (void)storage_take(&writer);
    pager.pid = spawn(buffer_text(&program), words.at, variables.at, reader);
    if (pager.pid < 0) {
        (void)fclose(pager.out);
        return (struct pager){stdout, -1};
    }
    /* The pager has the terminal now: it takes Ctrl-C itself, and may be left before the end. */
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    return pager;
}

void pager_finish(struct pager *pager)
{
    if (pager->pid < 0)
        return;
    (void)fclose(pager->out);
    while (waitpid(pager->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}
