#include "policy/config/keys.h"

#include "policy/base/spelling.h"
#include "policy/config/apply.h"
#include "policy/config/value.h"

#define AT(field) offsetof(struct policy, field)
#define IN_AGENT(field) offsetof(struct agent, field)

/* clang-format off */
static const struct section_kind sections[SECTION_KINDS] = {
    [SECTION_NETWORK] =     {"network",     NULL,   SCOPE_ALWAYS, NULL},
    [SECTION_SANDBOX] =     {"sandbox",     NULL,   SCOPE_ALWAYS, NULL},
    [SECTION_FILESYSTEM] =  {"filesystem",  NULL,   SCOPE_ALWAYS, NULL},
    [SECTION_ENVIRONMENT] = {"environment", NULL,   SCOPE_ALWAYS, NULL},
    [SECTION_LIMITS] =      {"limits",      NULL,   SCOPE_ALWAYS, NULL},
    [SECTION_APPROVAL] =    {"approval",    NULL,   SCOPE_NEVER,  NULL},
    [SECTION_INSPECT] =     {"inspect",     "HOST", SCOPE_ALWAYS, apply_inspect_heading},
    [SECTION_SECRET] =      {"secret",      "NAME", SCOPE_NEVER,  apply_secret_heading},
    [SECTION_TLS] =         {"tls",         NULL,   SCOPE_NEVER,  NULL},
    [SECTION_LOG] =         {"log",         NULL,   SCOPE_NEVER,  NULL},
    [SECTION_TELEMETRY] =   {"telemetry",   NULL,   SCOPE_NEVER,  NULL},
    [SECTION_PROXY] =       {"proxy",       NULL,   SCOPE_NEVER,  NULL},
    [SECTION_CLIENT] =      {"client",      "NAME", SCOPE_NEVER,  apply_client_heading},
    [SECTION_AGENT] =       {"agent",       "NAME", SCOPE_NEVER,  apply_agent_heading},
    [SECTION_COMMAND] =     {"command",     "NAME", SCOPE_NEVER,  apply_command_heading},
};

#define KEY(section, name, shape, scope, apply, offset) \
    {SECTION_##section, name, SHAPE_##shape, SCOPE_##scope, apply_##apply, offset}

static const struct key keys[] = {
    KEY(NETWORK, "tier",            ONE,   ALWAYS,  tier,          0),
    KEY(NETWORK, "allow",           ITEMS, TRUSTED, allow,         0),
    KEY(NETWORK, "allow_private",   ITEMS, TRUSTED, allow_private, 0),
    KEY(NETWORK, "deny",            ITEMS, ALWAYS,  deny,          0),
    KEY(NETWORK, "mute",            ITEMS, NEVER,   mute,          0),
    KEY(NETWORK, "unlisted",        ONE,   NEVER,   unlisted,      0),
    KEY(NETWORK, "publish",         ITEMS, TRUSTED, publish,       0),
    KEY(NETWORK, "upstream",        ONE,   NEVER,   upstream,      0),
    KEY(NETWORK, "upstream_bypass", ITEMS, NEVER,   bypass,        0),
    KEY(NETWORK, "locked",          ONE,   ALWAYS,  locked,        0),

    KEY(SANDBOX, "mode",           ONE,   ALWAYS,  mode,      0),
    KEY(SANDBOX, "isolation",      ONE,   NEVER,   isolation, 0),
    KEY(SANDBOX, "allow_commands", ITEMS, TRUSTED, name,      AT(sandbox.allow_commands)),
    KEY(SANDBOX, "deny_commands",  ITEMS, ALWAYS,  name,      AT(sandbox.deny_commands)),
    KEY(SANDBOX, "services",       ITEMS, TRUSTED, name,      AT(sandbox.services)),

    KEY(FILESYSTEM, "write",        ITEMS, TRUSTED, opened_path,  AT(filesystem.write)),
    KEY(FILESYSTEM, "read",         ITEMS, TRUSTED, opened_path,  AT(filesystem.read)),
    KEY(FILESYSTEM, "hide",         ITEMS, ALWAYS,  guarded_path, AT(filesystem.hide)),
    KEY(FILESYSTEM, "protect",      ITEMS, ALWAYS,  guarded_path, AT(filesystem.protect)),
    KEY(FILESYSTEM, "git",          ONE,   ALWAYS,  git,          0),
    KEY(FILESYSTEM, "changes",      ONE,   ALWAYS,  changes,      0),
    KEY(FILESYSTEM, "system",       ONE,   ALWAYS,  system,       0),
    KEY(FILESYSTEM, "read_only",    ONE,   ALWAYS,  read_only,    0),
    KEY(FILESYSTEM, "state",        LINES, TRUSTED, state,        0),
    KEY(FILESYSTEM, "trust_caches", ITEMS, TRUSTED, name,         AT(filesystem.trust_caches)),
    KEY(FILESYSTEM, "sockets",      ITEMS, TRUSTED, opened_path,  AT(filesystem.sockets)),

    KEY(ENVIRONMENT, "pass", ITEMS, TRUSTED, pass, AT(environment.pass)),
    KEY(ENVIRONMENT, "set",  ITEMS, TRUSTED, set,  AT(environment.set)),
    KEY(ENVIRONMENT, "api_key", LINES, NEVER, api_key, 0),

    KEY(LIMITS, "cpu",        ONE, ALWAYS, time_limit,  AT(limits[LIMIT_CPU])),
    KEY(LIMITS, "memory",     ONE, ALWAYS, size_limit,  AT(limits[LIMIT_MEMORY])),
    KEY(LIMITS, "file_size",  ONE, ALWAYS, size_limit,  AT(limits[LIMIT_FILE_SIZE])),
    KEY(LIMITS, "processes",  ONE, ALWAYS, count_limit, AT(limits[LIMIT_PROCESSES])),
    KEY(LIMITS, "open_files", ONE, ALWAYS, count_limit, AT(limits[LIMIT_OPEN_FILES])),
    KEY(LIMITS, "time",       ONE, ALWAYS, time_limit,  AT(limits[LIMIT_TIME])),

    KEY(APPROVAL, "disable_yolo", ONE,   NEVER, disable_yolo, 0),
    KEY(APPROVAL, "hook",         ONE,   NEVER, file,         AT(approval.hook)),
    KEY(APPROVAL, "pregrant",     LINES, USER,  pregrant,     AT(approval.pregrants)),
    KEY(APPROVAL, "timeout",      ONE,   NEVER, duration,     AT(approval.timeout_ms)),

    KEY(INSPECT, "allow", LINES, ALWAYS, request_allow, 0),
    KEY(INSPECT, "deny",  LINES, ALWAYS, request_deny,  0),

    KEY(SECRET, "hosts",  ITEMS, NEVER, secret_host,   0),
    KEY(SECRET, "from",   WORDS, NEVER, secret_source, 0),
    KEY(SECRET, "header", ITEMS, NEVER, secret_header, 0),

    KEY(TLS, "ca", ITEMS, NEVER, file_item, AT(tls.ca)),

    KEY(LOG, "file",     ONE, NEVER, log_file, AT(log.file)),
    KEY(LOG, "max_size", ONE, NEVER, size,     AT(log.max_size)),
    KEY(LOG, "keep",     ONE, NEVER, keep,     0),

    KEY(TELEMETRY, "otlp", ONE, NEVER, otlp, 0),

    KEY(PROXY, "listen",                 ONE,   NEVER, listener,     AT(proxy.listen)),
    KEY(PROXY, "clients",                ITEMS, NEVER, client_range, 0),
    KEY(PROXY, "certificate",            ONE,   NEVER, file,         AT(proxy.certificate)),
    KEY(PROXY, "key",                    ONE,   NEVER, file,         AT(proxy.key)),
    KEY(PROXY, "client_ca",              ONE,   NEVER, file,         AT(proxy.client_ca)),
    KEY(PROXY, "metrics",                ONE,   NEVER, listener,     AT(proxy.metrics)),
    KEY(PROXY, "workers",                ONE,   NEVER, workers,      0),
    KEY(PROXY, "max_connections",        ONE,   NEVER, count, AT(proxy.max_connections)),
    KEY(PROXY, "max_client_connections", ONE,   NEVER, count, AT(proxy.max_client_connections)),

    KEY(CLIENT, "password_file", ONE,   NEVER, password_file, 0),
    KEY(CLIENT, "allow",         ITEMS, NEVER, allow,         0),
    KEY(CLIENT, "allow_private", ITEMS, NEVER, allow_private, 0),
    KEY(CLIENT, "deny",          ITEMS, NEVER, deny,          0),

    KEY(AGENT, "folder",         ITEMS, USER, agent_folder,   IN_AGENT(folders)),
    KEY(AGENT, "variable",       ONE,   USER, agent_variable, IN_AGENT(variable)),
    KEY(AGENT, "setup",          ITEMS, USER, agent_name,     IN_AGENT(setup)),
    KEY(AGENT, "instructions",   ITEMS, USER, agent_file,     IN_AGENT(instructions)),
    KEY(AGENT, "notice",         ITEMS, USER, agent_file,     IN_AGENT(notice)),
    KEY(AGENT, "setting",        LINES, USER, agent_setting,  IN_AGENT(settings)),
    KEY(AGENT, "login",          ITEMS, USER, agent_name,     IN_AGENT(login)),
    KEY(AGENT, "login_variable", ONE,   USER, agent_variable, IN_AGENT(login_variable)),
    KEY(AGENT, "history",        ITEMS, USER, agent_name,     IN_AGENT(history)),
    KEY(AGENT, "temporary",      ITEMS, USER, agent_file,     IN_AGENT(temporary)),
    KEY(AGENT, "bwrap",          ONE,   USER, agent_bwrap,    IN_AGENT(replaces_bwrap)),
};
/* clang-format on */

_Static_assert(COUNT_OF(keys) <= KEYS_MAX, "raise KEYS_MAX");

const struct section_kind *keys_section(enum section section)
{
    return &sections[section];
}

size_t keys_index(const struct key *key)
{
    return (size_t)(key - keys);
}

const struct key *keys_at(size_t index)
{
    return index < COUNT_OF(keys) ? &keys[index] : NULL;
}

bool keys_needs_launch(const struct key *key)
{
    static const struct {
        enum section section;
        const char *name; /* NULL for all of the section */
    } fixed[] = {
        {SECTION_SANDBOX, NULL},    {SECTION_FILESYSTEM, NULL},   {SECTION_ENVIRONMENT, NULL},
        {SECTION_LIMITS, NULL},     {SECTION_LOG, NULL},          {SECTION_TELEMETRY, NULL},
        {SECTION_NETWORK, "tier"},  {SECTION_NETWORK, "publish"}, {SECTION_APPROVAL, "hook"},
        {SECTION_SECRET, "from"},   {SECTION_SECRET, "header"},   {SECTION_PROXY, "listen"},
        {SECTION_PROXY, "metrics"},
    };

    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (key->section == fixed[i].section &&
            (fixed[i].name == NULL || slice_is(slice_of(key->name), fixed[i].name)))
            return true;
    return false;
}

bool keys_is_single(const struct key *key)
{
    return key->shape == SHAPE_ONE || key->shape == SHAPE_WORDS;
}

bool keys_loosens(const struct key *key)
{
    return key->scope == SCOPE_USER || key->scope == SCOPE_TRUSTED;
}

bool keys_grants_hosts(const struct key *key)
{
    return key->apply == apply_allow || key->apply == apply_allow_private ||
           key->apply == apply_secret_host;
}

bool keys_takes_hosts(const struct key *key)
{
    return keys_grants_hosts(key) || key->apply == apply_deny || key->apply == apply_mute ||
           key->apply == apply_bypass;
}

bool keys_find_section(struct slice name, enum section *section, struct fault *fault)
{
    struct spelling spelling = {.typed = name};

    for (*section = 0; *section < SECTION_KINDS; ++*section)
        if (value_same_word(name, sections[*section].name))
            return true;
    for (size_t i = 0; i < SECTION_KINDS; i++)
        spelling_offer(&spelling, sections[i].name);
    return fault_set(fault, "unknown section [%.*s]; did you mean [%s]?", SLICE_ARGS(name),
                     spelling.nearest);
}

static bool belongs(const struct key *key, enum section section)
{
    return section == SECTION_COMMAND ? key->section <= SECTION_APPROVAL : key->section == section;
}

static bool explain_unknown(enum section section, struct slice name, struct fault *fault)
{
    struct spelling here = {.typed = name};
    struct spelling anywhere = {.typed = name};
    enum section home = SECTION_NETWORK;

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *nearest = anywhere.nearest;
        spelling_offer(&anywhere, keys[i].name);
        if (anywhere.nearest != nearest)
            home = keys[i].section;
        if (belongs(&keys[i], section))
            spelling_offer(&here, keys[i].name);
    }
    if (section == SECTION_KINDS)
        return fault_set(fault, "\"%.*s\" is under no section: put [%s] on a line above it",
                         SLICE_ARGS(name), sections[home].name);
    if (spelling_is_close(&anywhere) && anywhere.distance < here.distance)
        return fault_set(fault, "unknown key \"%.*s\" in [%s]; did you mean \"%s\" under [%s]?",
                         SLICE_ARGS(name), sections[section].name, anywhere.nearest,
                         sections[home].name);
    return fault_set(fault, "unknown key \"%.*s\" in [%s]; did you mean \"%s\"?", SLICE_ARGS(name),
                     sections[section].name, here.nearest);
}

const struct key *keys_find(enum section section, struct slice name, struct fault *fault)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (belongs(&keys[i], section) && value_same_word(name, keys[i].name))
            return &keys[i];
    (void)explain_unknown(section, name, fault);
    return NULL;
}
