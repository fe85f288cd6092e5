/* What a command has done to one repository's refs, and how that can reach the real one. */
#pragma once

#include "launcher/workspace/changes/clean_git.h"
#include "launcher/workspace/changes/compare.h"
#include "launcher/workspace/changes/refs.h"
#include "launcher/workspace/changes/work_tree.h"

enum {
    HISTORY_COMMITS_SHOWN = 100, /* for each ref */
    HISTORY_PATHS_SHOWN = 20,    /* for each commit */
};

enum move_fate {
    FATE_HAPPENED, /* a run's, which was made in the real repository */
    FATE_ARRIVED,
    FATE_FORWARD, /* the branch is made or moved forward, or HEAD follows */
    FATE_ASIDE,   /* the ref of that name stays as it is */
};

struct commit {
    char id[REF_ID_MAX + 1];
    char *author, *subject;
    struct list paths;
    size_t path_count;
};

struct move {
    const char *name, *from, *to; /* as in refs_list_moves */
    enum move_fate fate;
    const char *why;        /* it is left aside */
    struct buffer parked;   /* the ref under refs/postern/ that gets it; or empty */
    struct commit *commits; /* newest first */
    size_t shown_count, commit_count;
    struct list guarded; /* the guarded files and folders that it changes */
    bool is_chosen;
};

/* Zero it. */
struct history {
    char *repository; /* its path from the top, such as ".git" */
    struct list items;
    struct move *moves;
    size_t count;
    struct buffer problem; /* why none of it can arrive; or empty */
    bool is_refused;       /* the problem is that its objects fail git's checks */
    /* The real repository. */
    struct buffer git_folder, common_folder;
    struct refs real;
    /* Has the draft's new objects, once they are checked, and can read the real ones. */
    struct clean_git checked;
    struct buffer pack; /* the file that holds them; or empty */
};

struct history_source {
    const struct work_tree *tree;
    const struct changeset *set;
    struct scratch *scratch;
};

/* `repository` and `items`, which are as refs_list_moves makes them, are filled in already. */
bool history_read_run(struct history *history, const struct history_source *source,
                      struct fault *fault);

/* `repository` is filled in already. */
bool history_read_draft(struct history *history, const struct history_source *source,
                        struct fault *fault);

/* One line on a move, such as "branch main: 2 new commits". */
void history_describe(const struct history *history, const struct move *move, struct buffer *text);

/* The commit that HEAD is at, or will be once the chosen moves are made. "" if there is none. */
const char *history_next_head(const struct history *history);

/* For git's commands that compare trees: `id`, or for "" the tree with no files. */
const char *history_tree_of(const struct history *history, const char *id);

/* One file in the output of git's --raw -z. The path ends in NUL. */
struct raw_line {
    struct slice new_mode, new_id, path;
};

/* `head` is the line's first part, which starts with a colon. Its path is cut from `rest`. */
bool history_parse_raw(struct slice head, struct slice *rest, struct raw_line *line);

void history_free(struct history *history);
