/* The policy in force: every layer of configuration read, checked and merged. */
#pragma once

#include "policy/base/list.h"
#include "policy/base/status.h"
#include "policy/net/rules.h"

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

/* What becomes of a command's changes to the workspace. Unlike those, loosest first. */
enum change_handling {
    CHANGES_DIRECT,
    CHANGES_UNDOABLE,
    CHANGES_DRAFT
};

enum isolation {
    ISOLATION_AUTO,
    ISOLATION_NAMESPACES,
    ISOLATION_FALLBACK,
    ISOLATION_TOKEN, /* Windows, with no container */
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
    bool is_work_tree;           /* postern chose the workspace, and for its .git */
    const char *system_folder;
    const char *config_folder;
    const char *state_folder;
    const char *user_file;
    const char *user_file_shown; /* with ~ for home, as hints name it */
    const char *config_option;   /* " --config FILE" for a shell, where that was given; else "" */
    const char *service_file;    /* the system file, where a system service's rules go; or NULL */
    const char *program;         /* as in struct policy_request */
    const char *here_file;       /* NULL when there is no workspace */
};

/* A file that was read for this policy, or would have been had it existed. */
struct source {
    const char *path;
    enum layer layer;
    bool exists;
    bool frozen; /* reloads keep the content that was read */
};

/* An http://, https:// or socks5h:// URL, taken apart. */
struct endpoint {
    bool is_set;
    bool tls, is_socks;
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
    bool is_withheld;       /* only lines that were left out name it */
    bool has_default_host;  /* no line names its hosts, so an api_key line gave the one */
    struct items endpoints; /* in that case, the names of what can set another endpoint */
    struct origin origin;
};

struct client {
    const char *name;
    const char *password_file; /* NULL when it is known by its certificate alone */
    struct origin origin;
};

enum {
    POLICY_WORKERS_MAX = 64
};

/* A port inside the sandbox, and where it answers on the host's loopback. */
struct port_mapping {
    uint16_t host_port, port;
};

/* An [agent NAME] section. policy/agents/agent.h takes its values apart. */
struct agent {
    const char *name;
    struct items folders; /* each starts with ~/; relative names are in the first */
    const char *variable, *login_variable; /* or NULL */
    struct items setup, instructions, notice, settings, login, history, temporary;
    bool replaces_bwrap;
    struct origin origin;
};

/* Strings that are not set are NULL. All of it belongs to the policy. */
struct policy {
    struct places places;
    struct source *sources;
    size_t source_count;
    struct list warnings;            /* each names its FILE:LINE */
    bool program_is_untrusted, only; /* as in struct policy_request */

    struct {
        enum tier tier;
        enum unlisted unlisted;
        bool locked;
        struct rules *rules;
        struct endpoint upstream;
        struct port_mapping *publish;
        size_t publish_count;
    } network;
    struct {
        enum mode mode;
        bool left_network_mode; /* at the word of the workspace's file, which a run can write */
        enum isolation isolation;
        struct items allow_commands, deny_commands;
        struct items services; /* Mach services that may be reached, on macOS */
    } sandbox;
    struct {
        struct items write, read, hide, protect, trust_caches, sockets;
        bool git_writable;
        enum change_handling changes;
        bool minimal_system; /* only the folders that programs need are shown */
        bool read_only;      /* the workspace cannot be written */
        struct origin read_only_origin;
        struct state_folder *states;
        size_t state_count;
    } filesystem;
    struct {
        struct items pass, set;
        struct items api_keys; /* each is one whole line */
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
    /* Secrets that --only left out. They follow the others, and their sources stay guarded. */
    size_t withheld_secret_count;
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
        uint32_t workers;                                 /* 0 for auto */
    } proxy;
    struct client *clients;
    size_t client_count;
    struct agent *agents;
    size_t agent_count;

    struct policy_internal *internal; /* private to this folder */
};

/* `postern env` sets this beside the proxy variables, so that they never become an upstream. */
#define POLICY_OWN_PROXY_VARIABLE "POSTERN_PROXY"

/* Stands as the rule behind a refusal where no line in a file would help. */
#define POLICY_ONLY_ORIGIN "--only"

/* Set in every sandbox. */
#define POLICY_INSIDE_VARIABLE "POSTERN_SOCKET"

#define AUTO_POLICY __attribute__((cleanup(policy_release)))

/* One line of the last layer, which comes from the caller and not from a file. */
struct override {
    const char *origin; /* what messages call it, in place of FILE:LINE */
    const char *section;
    const char *argument;    /* of the section, or "" */
    const char *key, *value; /* the key is "" for a heading alone */
    bool is_one_item;        /* of a list: blanks, commas and quotes in the value are plain text */
    const char *complaint;   /* if not NULL, this is said in place of any fault in the line */
};

enum load_option {
    LOAD_EXPLAINED = 1 << 0,   /* keeps each setting with its origin */
    LOAD_AS_TRUSTED = 1 << 1,  /* as if the workspace's file were trusted */
    LOAD_NO_LAYERS = 1 << 2,   /* finds the places, and reads nothing */
    LOAD_MAY_CREATE = 1 << 3,  /* a `user_file` that does not exist is no fault */
    LOAD_BEFORE_INIT = 1 << 4, /* nor is a preset that does not exist */
    /* Trust holds for paths beneath trusted ones. The caller checks that they lift no guard. */
    LOAD_NARROWED_PATHS = 1 << 5,
    LOAD_PINNED = 1 << 6, /* reads the pin that covers the workspace's file, in its place */
};

/* Which policy to load. The zero value asks for the usual one. */
struct policy_request {
    const char *user_file; /* read in place of the user's own, or NULL */
    const char *workspace; /* NULL: found from the current folder */
    const struct override *overrides;
    size_t override_count;
    const char *program;       /* the name whose [command] sections apply, or NULL */
    bool program_is_untrusted; /* a sandbox could have written it, so those only tighten */
    bool only;                 /* the user's files and the workspace's only tighten */
    unsigned options;          /* a set of enum load_option */
};

/* Reads every layer. The policy keeps its own copy of the request. */
struct policy *policy_load(const struct policy_request *request, struct fault *fault);

/* The names that have a [command] section, in any layer. */
const struct list *policy_commands(const struct policy *policy);

/* Whether a [command] section can have this name. */
bool policy_is_program_name(struct slice name);

/* Appends FILE:LINE, a flag's name, or "default". */
void policy_add_origin(const struct origin *origin, struct buffer *out);

/* Whether a source has changed since it was read or since the last call. Costs a stat for each. */
bool policy_changed(struct policy *policy);

/* The path of a frozen source that has changed, or NULL. It is returned only once. */
const char *policy_frozen_change(struct policy *policy);

/* Appends the keys in which two policies differ and that only a new launch takes up. */
void policy_add_deferred_keys(const struct policy *one, const struct policy *other,
                              struct buffer *out);

/* Freezes the sources that a sandbox could write. No reload reads a new one of that kind. */
void policy_freeze(struct policy *policy,
                   bool (*could_write)(const void *context, const char *path), const void *context);

/*
 * Reads the layers again, with the same request and places. `old` stays valid, and after a failure
 * it also watches the files that the attempt named.
 */
struct policy *policy_reload(struct policy *old, struct fault *fault);

/* Adds a rule to a policy for the rest of its life and that of its reloads, from the next one. */
bool policy_grant(struct policy *policy, const char *rule, struct fault *fault);

/* Splits a line into words at blanks, honouring quotes. False if a quote is left open. */
bool policy_split_words(const char *line, struct list *words);

void policy_free(struct policy *policy);
void policy_release(struct policy **policy);
