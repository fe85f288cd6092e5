/* Tables of well-known places and names. Each ends with NULL; a relative path starts at home. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* A cache that `trust_caches` can share, under any of its space-separated names. */
struct known_cache {
    const char *names;
    const char *path;
};

/* The names that match `pattern` in `folder`, or in the one that a variable names, are browsers. */
struct known_browser {
    const char *folder;
    const char *pattern;
    const char *moved_by;
};

extern const char *const known_credentials[];
/* Folders of credentials whose files dotfile managers replace with links to elsewhere. */
extern const char *const known_linked_credentials[];
/* Variables that move a credential to the path, or the colon-separated paths, that they hold. */
extern const char *const known_credential_variables[];
/* What a root caller could read as its owner, with no capability. These are patterns. */
extern const char *const known_root_credentials[];

extern const char *const known_dotfiles[];
extern const char *const known_toolchains[];
/* Variables that name a toolchain's folder or CA roots. They pass, and what they name is shown. */
extern const char *const known_location_variables[];
extern const struct known_cache known_caches[];
extern const struct known_browser known_browsers[];
/* What else `clean` may remove from a private home, since tools make it again. */
extern const char *const known_disposable[];
extern const char *const known_devices[];
/* What `system = minimal` leaves of / and /var. */
extern const char *const known_needed_folders[];
extern const char *const known_needed_on_macos[];

extern const char *const known_blocked[];
extern const char *const known_blocked_on_wsl[];
extern const char *const known_blocked_on_macos[];

/* Names in a workspace that make other tools run code, and folders that the scan stays out of. */
extern const char *const known_triggers[];
extern const char *const known_unscanned[];
/* Such names that count only in a folder called .github. */
extern const char *const known_github_triggers[];

/* Names that are not guarded, since work on them is ordinary, but whose changes are reported. */
extern const char *const known_reported[];

/* Where agents keep linked worktrees, in a folder that is otherwise guarded. */
extern const char *const known_worktree_folders[];
bool known_holds_worktrees(const char *path);

bool known_has(const char *const *table, const char *text);

/*
 * A name or a path as it is to be compared with the tables of names in a workspace, which are in
 * small letters. Where a volume may ignore case, that is a copy in `folded`. Elsewhere it is
 * `text`.
 */
const char *known_fold(const char *text, char folded[PATH_MAX]);

/* Whether a file of this name in a workspace is a credential, or is one if it holds a key. */
bool known_is_credential_name(const char *name);
bool known_is_key_name(const char *name);

/* Settings that `postern init` keeps under this name in the config folder, for private homes. */
#define KNOWN_MIRROR_FOLDER "home"
extern const char *const known_mirror_files[];
