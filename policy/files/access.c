#include "policy/files/access.h"

struct rule {
    enum access confined; /* in the modes `workspace` and `strict` */
    enum access network;
    enum rank rank;
    const char *text;
};

#define RULE(reason, confined, network, rank, text) \
    [REASON_##reason] = {ACCESS_##confined, ACCESS_##network, RANK_##rank, text}

/* clang-format off */
static const struct rule rules[FILE_REASON_COUNT] = {
    RULE(READ_LINE,            READ,      READ,      LINE,    "a read line"),
    RULE(WRITE_LINE,           WRITE,     WRITE,     LINE,    "a write line"),
    RULE(SOCKET_LINE,          SOCKET,    SOCKET,    LINE,    "a sockets line"),
    RULE(HIDE_LINE,            HIDE,      HIDE,      LINE,    "a hide line"),
    RULE(PROTECT_LINE,         PROTECT,   PROTECT,   LINE,    "a protect line"),

    RULE(ROOT,                 READ,      WRITE,     DEFAULT, "the system"),
    RULE(HOST_RUN,             NONE,      WRITE,     DEFAULT, "the system"),
    /* Through a delegated cgroup the command could lift its own limits. */
    RULE(KERNEL,               NONE,      PROTECT,   DEFAULT, "the system"),
    RULE(UNNEEDED,             HIDE,      HIDE,      DEFAULT, "system = minimal"),
    RULE(TEMPORARY,            TEMPORARY, NONE,      DEFAULT, "private to the sandbox"),
    RULE(HOME,                 HOME,      WRITE,     DEFAULT, "private to the sandbox"),
    /* In every mode, since postern needs a folder in it. */
    RULE(RUN,                  RUN,       RUN,       DEFAULT, "private to the sandbox"),
    RULE(DEVICES,              DEVICES,   NONE,      DEFAULT, "private to the sandbox"),
    RULE(PROCESSES,            PROCESSES, PROCESSES, DEFAULT, "private to the sandbox"),

    RULE(WORKSPACE,            WRITE,     WRITE,     DEFAULT, "the workspace"),
    RULE(REPOSITORY,           WRITE,     WRITE,     DEFAULT, "the workspace's repository"),
    RULE(TOOLCHAIN,            READ,      READ,      DEFAULT, "on PATH or part of a toolchain"),
    RULE(DOTFILE,              COPY,      NONE,      DEFAULT,
         "a harmless dotfile, copied into the private home"),
    RULE(MIRROR,               COPY,      NONE,      DEFAULT,
         "the mirrors that postern init found, copied into the private home"),
    RULE(GIT_CONFIG,           COPY,      NONE,      DEFAULT,
         "git's config, copied into the private home without credentials"),
    RULE(GIT_COPY,             COPY,      NONE,      DEFAULT,
         "git reads it, so it is copied into the private home"),
    RULE(GIT_NAMED,            READ,      NONE,      DEFAULT, "git's config names it"),
    RULE(SETTINGS,             COPY,      NONE,      DEFAULT,
         "it may hold credentials, so only its harmless settings are copied"),
    RULE(GIT_COPIES,           WRITE,     NONE,      DEFAULT, "private copies of git's config"),
    RULE(GIT_WORKTREES,        WRITE,     NONE,      DEFAULT, "an agent's worktrees"),
    /* git-lfs stores a file in order to tell whether it has changed. */
    RULE(GIT_LFS,              OVERLAY,   NONE,      DEFAULT, "git is read-only"),
    RULE(CACHE,                WRITE,     WRITE,     DEFAULT, "a trusted cache"),
    RULE(STATE,                WRITE,     WRITE,     DEFAULT, "a state folder"),
    RULE(INSTRUCTIONS,         READ,      NONE,      DEFAULT, "instructions for an agent"),
    RULE(POSTERN,              READ,      READ,      DEFAULT, "a program that runs outside"),

    RULE(HOME_ALIAS,           HIDE,      NONE,      DEFAULT, "your home, mounted a second time"),
    RULE(CREDENTIAL,           HIDE,      NONE,      DEFAULT, "a well-known place for credentials"),
    RULE(WORKSPACE_CREDENTIAL, HIDE,      NONE,      DEFAULT, "a credential in the workspace"),
    RULE(LOCKED,               HIDE,      HIDE,      DEFAULT,
         "a folder that cannot be searched; chmod u+rx opens it"),
    RULE(TOO_DEEP,             HIDE,      HIDE,      DEFAULT,
         "a folder whose path is too long to search it"),
    RULE(RUNS_CODE,            PROTECT,   NONE,      DEFAULT, "other tools run code from it"),
    RULE(WORKSPACE_POLICY,     PROTECT,   PROTECT,   DEFAULT, "other tools run code from it"),
    RULE(GIT,                  PROTECT,   NONE,      DEFAULT, "git is read-only"),
    RULE(GIT_CONTROL,          PROTECT,   NONE,      DEFAULT, "git runs code from it"),
    RULE(GIT_ABSENT,           FORBID,    NONE,      DEFAULT, "git would run code from it"),
    RULE(REPORTED,             NONE,      NONE,      DEFAULT, "other tools run code from it"),
    RULE(BLOCKED,              BLOCK,     BLOCK,     DEFAULT, "a blocked program"),

    RULE(COMMITTED_COPY,       REPLACE,   REPLACE,   DEFAULT, "hidden, with what git has in its place"),
    RULE(PRIVATE_COPY, REPLACE_WRITABLE, REPLACE_WRITABLE, DEFAULT,
         "guarded and tracked, so it has a private copy"),
    RULE(GIT_OWN_CONFIG, REPLACE_BY_LINK, NONE,      DEFAULT, "git runs code from it"),

    RULE(OWN_FOLDER,           HIDE,      HIDE,      OWN,     "postern's own folder"),
    RULE(POLICY,               PROTECT,   PROTECT,   OWN,     "part of postern's policy"),
    RULE(LOG,                  HIDE,      HIDE,      OWN,     "postern's log"),
    RULE(PROGRAM,              PROTECT,   PROTECT,   OWN,     "a program that runs outside"),
    RULE(SECRET,               HIDE,      HIDE,      OWN,     "it holds a secret of postern's"),
};
/* clang-format on */

enum access access_for(const struct policy *policy, enum file_reason reason)
{
    const enum mode mode = policy->sandbox.mode;
    const bool from_home = reason == REASON_DOTFILE || access_is_for_git(reason);
    const bool for_commits = reason == REASON_GIT_COPIES || reason == REASON_GIT_WORKTREES ||
                             reason == REASON_GIT_OWN_CONFIG;
    const bool git_writable = policy->filesystem.git_writable && !policy->filesystem.read_only;

    if ((from_home && mode == MODE_STRICT) ||
        (reason == REASON_UNNEEDED && !policy->filesystem.minimal_system) ||
        (reason == REASON_GIT && git_writable) || (for_commits && !git_writable))
        return ACCESS_NONE;
    return mode == MODE_NETWORK ? rules[reason].network : rules[reason].confined;
}

enum rank access_rank(enum file_reason reason)
{
    return rules[reason].rank;
}

const char *access_reason_text(enum file_reason reason)
{
    return rules[reason].text;
}
