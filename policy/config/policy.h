/* The policy in force: every layer of configuration read, checked and merged. */
#pragma once

#include "policy/command/command.h"
#include "policy/net/rules.h"
#include "policy/text/list.h"

enum layer {
    LAYER_DEFAULT,
    LAYER_SYSTEM,
    LAYER_USER,
    LAYER_HERE,      /* the user's own file for this workspace */
    LAYER_WORKSPACE, /* .postern.ini */
    LAYER_FLAGS,
};

struct origin {
    enum layer layer;
    const char *file; /* a flag's name for a flag; NULL for a default */
    uint32_t line;
};

/* One value of a list key. A path is expanded already; a relative one is the workspace's. */
struct item {
    const char *text;
    struct origin origin;
};

struct items {
    struct item *at;
    size_t count, capacity;
};

/* Each of these three is in order from tightest to loosest. */
enum tier {
    TIER_NONE,
    TIER_PROXY_ONLY,
    TIER_OPEN
};
enum mode {
    MODE_STRICT,
    MODE_WORKSPACE,
    MODE_NETWORK
};
enum unlisted {
    UNLISTED_REFUSE,
    UNLISTED_ASK,
    UNLISTED_ALLOW
};

enum isolation {
    ISOLATION_AUTO,
    ISOLATION_NAMESPACES,
    ISOLATION_FALLBACK
};

enum limit {
    LIMIT_CPU,
    LIMIT_MEMORY,
    LIMIT_FILE_SIZE,
    LIMIT_PROCESSES,
    LIMIT_OPEN_FILES,
    LIMIT_TIME,
    LIMIT_KINDS,
};

struct limit_value {
    uint64_t amount; /* milliseconds, bytes or a count; 0 for no limit */
    const char *key;
    const char *text; /* as written */
    struct origin origin;
};

/* Absolute paths. None of them need exist. */
struct places {
    const char *home;
    const char *workspace;       /* with no links in it; NULL when there is none */
    const char *workspace_given; /* --workspace made absolute, links and all; or NULL */
    const char *workspace_id;    /* a file name for it that no other folder can have, or NULL */
    const char *system_folder;
    const char *config_folder;
    const char *state_folder;
    const char *user_file;
    const char *user_file_shown; /* with ~ for home, as hints name it */
    const char *config_option;   /* " --config FILE" for a shell, where that was given; else "" */
    const char *here_file;       /* NULL when there is no workspace */
};

/* A file that was read for this policy, or would have been had it existed. */
struct source {
    const char *path;
    enum layer layer;
    bool exists;
    bool frozen; /* reloads keep the content that was read */
};

/* An http:// or https:// URL, taken apart. */
struct endpoint {
    bool is_set;
    bool tls;
    struct target target;
    const char *path;            /* "" if it has none */
    const char *user, *password; /* decoded, or NULL */
};

/* A private folder that is kept across workspaces, and the variable that names it. */
struct state_folder {
    const char *name;
    const char *variable;
    struct origin origin;
};

enum secret_source {
    SECRET_FROM_ENV,
    SECRET_FROM_FILE,
    SECRET_FROM_COMMAND
};

struct secret {
    const char *name;
    enum secret_source source;
    struct list words; /* the file's path, or the command and its arguments */
    struct items hosts;
    struct items headers;
    struct origin origin;
};

struct client {
    const char *name;
    const char *password_file; /* NULL when it is known by its certificate alone */
    struct origin origin;
};

/* Strings that are not set are NULL. All of it belongs to the policy. */
struct policy {
    struct places places;
    struct source *sources;
    size_t source_count;
    struct list warnings; /* each names its FILE:LINE */

    struct {
        enum tier tier;
        enum unlisted unlisted;
        bool locked;
        struct rules *rules;
        struct endpoint upstream;
        uint16_t *publish;
        size_t publish_count;
    } network;
    struct {
        enum mode mode;
        bool left_network_mode; /* at the word of the workspace's file, which a run can write */
        enum isolation isolation;
        struct items allow_commands, deny_commands;
    } sandbox;
    struct {
        struct items write, read, hide, protect, trust_caches, sockets;
        bool git_writable;
        struct state_folder *states;
        size_t state_count;
    } filesystem;
    struct {
        struct items pass, set;
    } environment;
    struct limit_value limits[LIMIT_KINDS];
    struct {
        bool disable_yolo;
        const char *hook;
        struct items pregrants; /* each is one whole line: see policy_split_words */
        uint64_t timeout_ms;
    } approval;
    struct secret *secrets;
    size_t secret_count;
    struct {
        struct items ca;
    } tls;
    struct {
        const char *file; /* "-" is standard output */
        uint64_t max_size;
        uint32_t keep;
    } log;
    struct {
        struct endpoint otlp; /* its path is whole: /v1/logs is already there */
        struct list headers;  /* NAME=VALUE, decoded */
        struct list resource; /* likewise, with any service.name that the caller set */
        uint64_t timeout_ms;
    } telemetry;
    struct {
        struct target listen;
        struct target metrics; /* its port is 0 when there is none */
        struct address_range *client_ranges;
        size_t client_range_count;
        const char *certificate, *key, *client_ca;
        uint32_t max_connections, max_client_connections; /* 0 when not set */
    } proxy;
    struct client *clients;
    size_t client_count;

    struct ledger *ledger; /* private to this folder */
};

/* `postern env` sets this beside the proxy variables, so that they never become an upstream. */
#define POLICY_OWN_PROXY_VARIABLE "POSTERN_PROXY"

/* Set in every sandbox. */
#define POLICY_INSIDE_VARIABLE "POSTERN_SOCKET"

#define AUTO_POLICY __attribute__((cleanup(policy_release)))

/* Reads every layer. The shared flags, and --listen, are the last one. */
struct policy *policy_load(const struct arguments *arguments, struct fault *fault);

/* Appends FILE:LINE, a flag's name, or "default". */
void policy_add_origin(const struct origin *origin, struct buffer *out);

/* Whether a source has changed since it was read or since the last call. Costs a stat for each. */
bool policy_changed(struct policy *policy);

/* Freezes the sources that a sandbox could write. No reload reads a new one of that kind. */
void policy_freeze(struct policy *policy,
                   bool (*could_write)(const void *context, const char *path), const void *context);

/*
 * Reads the layers again, with the same flags and places. `old` stays valid, and after a failure it
 * also watches the files that the attempt named.
 */
struct policy *policy_reload(struct policy *old, struct fault *fault);

/* Adds a rule to a policy for the rest of its life and that of its reloads, from the next one. */
bool policy_grant(struct policy *policy, const char *rule, struct fault *fault);

/* Splits a line into words at blanks, honouring quotes. False if a quote is left open. */
bool policy_split_words(const char *line, struct list *words);

void policy_free(struct policy *policy);
void policy_release(struct policy **policy);
