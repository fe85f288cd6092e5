/* The keys that become network rules: [network] and [inspect], and the presets that they name. */
#include <ctype.h>
#include <string.h>

#include "policy/config/apply.h"
#include "policy/config/floors.h"
#include "policy/config/ini.h"
#include "policy/config/places.h"
#include "policy/config/value.h"
#include "policy/net/path.h"
#include "policy/presets/presets.h"

static const char *const tiers[] = {"none", "proxy-only", "open", NULL};
static const char *const unlisted_modes[] = {"refuse", "ask", "allow", NULL};
static const char *const methods[] = {"get",      "head",      "post",   "put",   "patch",
                                      "delete",   "options",   "trace",  "query", "report",
                                      "propfind", "proppatch", "mkcol",  "copy",  "move",
                                      "lock",     "unlock",    "search", "*",     NULL};

bool apply_tier(struct loader *loader, struct slice value)
{
    size_t tier = 0;

    if (!value_choice(value, tiers, &tier, loader->fault))
        return false;
    if ((tier != TIER_OPEN || floors_admit_open_tier(loader)) &&
        floors_admit_rank(loader, tier, SCOPE_NEVER)) {
        loader->policy->network.tier = (enum tier)tier;
        loader->tier_origin = loader->at.origin;
    }
    loader->shows = tiers[tier];
    return true;
}

bool apply_unlisted(struct loader *loader, struct slice value)
{
    size_t unlisted = 0;

    if (!value_choice(value, unlisted_modes, &unlisted, loader->fault))
        return false;
    if (unlisted > loader->policy->network.unlisted && floors_leave_out(loader))
        return true;
    if (floors_admit_unlisted(loader, (enum unlisted)unlisted)) {
        loader->policy->network.unlisted = (enum unlisted)unlisted;
        loader->unlisted_origin = loader->at.origin;
    }
    loader->shows = unlisted_modes[unlisted];
    return true;
}

static bool apply_latch(struct loader *loader, struct slice value, struct origin *since,
                        bool *field)
{
    bool on = false;

    if (!value_boolean(value, &on, loader->fault))
        return false;
    if (floors_admit_latch(loader, since, on))
        *field = on;
    loader->shows = on ? "true" : "false";
    return true;
}

bool apply_locked(struct loader *loader, struct slice value)
{
    return apply_latch(loader, value, &loader->lock, &loader->policy->network.locked);
}

bool apply_disable_yolo(struct loader *loader, struct slice value)
{
    return apply_latch(loader, value, &loader->yolo_ban, &loader->policy->approval.disable_yolo);
}

bool apply_publish(struct loader *loader, struct slice value)
{
    struct policy *policy = loader->policy;
    struct port_mapping mapping;

    if (!value_port_mapping(value, &mapping, loader->fault))
        return false;
    /* A later line takes the host's port from an earlier one. */
    for (size_t i = 0; i < policy->network.publish_count; i++) {
        if (policy->network.publish[i].host_port == mapping.host_port) {
            policy->network.publish[i] = mapping;
            return true;
        }
    }

    struct port_mapping *grown =
        policy_grow_array(policy->network.publish, policy->network.publish_count, sizeof(*grown));
    if (grown == NULL)
        return fault_memory(loader->fault);
    policy->network.publish = grown;
    grown[policy->network.publish_count++] = mapping;
    return true;
}

static bool apply_preset(struct loader *loader, struct slice name)
{
    AUTO_BUFFER struct buffer folder = {0};
    const struct position saved = loader->at;
    struct position *at = &loader->at;
    struct preset preset;
    const struct preset_query query = {name, at->origin.layer, at->presets, at->preset_depth};

    if (at->preset_depth == PRESET_DEPTH_MAX || ++loader->presets_read > PRESETS_READ_MAX)
        return fault_set(loader->fault, "presets may be %d deep, and be named %d times in all",
                         PRESET_DEPTH_MAX, PRESETS_READ_MAX);
    if (!presets_find(loader->policy, loader->old, &query, &preset, loader->fault))
        return loader->before_init;
    if (at->hosts_for != NULL || at->key->apply != apply_allow || at->section != SECTION_NETWORK ||
        at->origin.layer == LAYER_WORKSPACE)
        at->hosts_for = at->key;
    if (at->origin.file[0] != '@')
        at->named_at = at->origin;
    at->presets[at->preset_depth++] = at->origin.file = preset.file;
    places_add_folder_of(preset.file, &folder);
    at->folder = buffer_text(&folder);

    const bool read = loader_read(loader, preset.text, preset.file);
    loader->at = saved;
    loader->shows_nothing = true;
    return read;
}

bool apply_host(struct loader *loader, struct slice value, struct rule_draft draft)
{
    struct pattern pattern;

    if (value.at[0] == '@')
        return apply_preset(loader, slice_skip(value, 1));
    if (!pattern_parse(&pattern, value, loader->fault))
        return false;
    if (draft.role == ROLE_ALLOW && !floors_admit_host(loader))
        return true;
    if (draft.role == ROLE_DENY && loader->at.origin.layer == LAYER_SYSTEM)
        loader->system_denial = loader->at.origin;
    if (loader->explains) {
        AUTO_BUFFER struct buffer canonical = {0};
        pattern_format(&pattern, &canonical);
        loader->shows = policy_keep(loader->policy, buffer_slice(&canonical));
    }
    draft.text = value;
    draft.scope = loader->at.argument;
    return loader_add_rule(loader, &pattern, draft);
}

bool apply_allow(struct loader *loader, struct slice value)
{
    return apply_host(loader, value, (struct rule_draft){.role = ROLE_ALLOW});
}

bool apply_allow_private(struct loader *loader, struct slice value)
{
    return apply_host(loader, value,
                      (struct rule_draft){.role = ROLE_ALLOW, .opens_private = true});
}

bool apply_deny(struct loader *loader, struct slice value)
{
    return apply_host(loader, value, (struct rule_draft){.role = ROLE_DENY});
}

bool apply_mute(struct loader *loader, struct slice value)
{
    return apply_host(loader, value, (struct rule_draft){.role = ROLE_MUTE});
}

bool apply_bypass(struct loader *loader, struct slice value)
{
    return apply_host(loader, value, (struct rule_draft){.role = ROLE_BYPASS});
}

bool apply_inspect_heading(struct loader *loader, struct slice value)
{
    struct pattern pattern;

    if (!pattern_parse(&pattern, value, loader->fault))
        return false;
    if (loader->at.origin.layer == LAYER_SYSTEM)
        loader->system_denial = loader->at.origin;

    const char *heading = policy_printf(loader->policy, "[inspect %.*s]", SLICE_ARGS(value));
    return loader_add_rule(loader, &pattern,
                           (struct rule_draft){.role = ROLE_INSPECT, .text = slice_of(heading)});
}

/* `chosen` has a bit for each of `methods`. */
static bool add_requests(struct loader *loader, enum role role, uint32_t chosen, struct slice path)
{
    AUTO_BUFFER struct buffer text = {0};
    struct pattern host;

    if (chosen == 0)
        return fault_set(loader->fault, "put a method, or * for any, before the path: GET %.*s",
                         SLICE_ARGS(path));
    if (!path_is_pattern(path))
        return fault_set(loader->fault,
                         "\"%.*s\" is not a path pattern: it may have no query, dot segment or "
                         "broken %% escape, and ** must be a whole segment",
                         SLICE_ARGS(path));
    if (!pattern_parse(&host, slice_of(loader->at.argument), loader->fault))
        return false;
    for (size_t i = 0; methods[i] != NULL; i++) {
        if ((chosen >> i & 1) == 0)
            continue;
        buffer_truncate(&text, 0);
        for (const char *letter = methods[i]; *letter != '\0'; letter++)
            buffer_add_byte(&text, (char)toupper((uint8_t)*letter));
        buffer_printf(&text, " %.*s", SLICE_ARGS(path));
        if (text.failed ||
            !loader_add_rule(loader, &host,
                             (struct rule_draft){.role = role, .text = buffer_slice(&text)}))
            return fault_memory(loader->fault);
    }
    return true;
}

/* A line is one or more groups of methods, each followed by the paths that they apply to. */
static bool apply_requests(struct loader *loader, struct slice line, enum role role)
{
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer scratch = {0};
    struct slice word;
    uint32_t chosen = 0;
    bool after_path = false;
    size_t method = 0;
    struct slice rest = line;

    /* A rule has at least two words, so quotes round the only one are round the whole line. */
    if (ini_next_item(&rest, true, &word) && rest.length == 0 && !ini_unquote(&line, &whole))
        return fault_set(loader->fault, "a quote is not closed");
    while (ini_next_item(&line, true, &word)) {
        if (!ini_unquote(&word, &scratch))
            return fault_set(loader->fault, "a quote is not closed");

        const bool is_path = slice_starts(word, "/");
        if (is_path) {
            if (!add_requests(loader, role, chosen, word))
                return false;
        } else if (value_choice(word, methods, &method, loader->fault)) {
            chosen = (after_path ? 0 : chosen) | UINT32_C(1) << method;
        } else {
            return fault_set(loader->fault,
                             "a request rule is METHOD /PATH, such as GET /repos/**: %s",
                             loader->fault->text);
        }
        after_path = is_path;
    }
    return after_path || fault_set(loader->fault, "a path must follow the method, such as /**");
}

bool apply_request_allow(struct loader *loader, struct slice value)
{
    return apply_requests(loader, value, ROLE_REQUEST_ALLOW);
}

bool apply_request_deny(struct loader *loader, struct slice value)
{
    return apply_requests(loader, value, ROLE_REQUEST_DENY);
}

static bool cover_all(struct loader *loader, struct origin origin, enum role role, const char *text)
{
    const struct pattern any = {.kind = PATTERN_ANY};

    loader->at = (struct position){.origin = origin};
    return loader_add_rule(loader, &any, (struct rule_draft){.role = role, .text = slice_of(text)});
}

/* `locked` and `disable_yolo` also undo an `unlisted` that was read before them. */
static bool settle_unlisted(struct loader *loader)
{
    static const enum outcome outcomes[] = {OUTCOME_REFUSE, OUTCOME_ASK, OUTCOME_LEARN};
    struct policy *policy = loader->policy;
    const struct key *key = keys_find(SECTION_NETWORK, slice_of("unlisted"), loader->fault);

    loader->at = (struct position){.origin = loader->unlisted_origin, .key = key};
    if (!floors_admit_unlisted(loader, policy->network.unlisted)) {
        loader->at.origin = policy->network.locked ? loader->lock : loader->yolo_ban;
        if (!loader_apply(loader, key, slice_of(unlisted_modes[UNLISTED_REFUSE])))
            return false;
    }
    policy->network.rules->unlisted = outcomes[policy->network.unlisted];
    return true;
}

bool apply_finish_network(struct loader *loader)
{
    struct policy *policy = loader->policy;

    policy->internal->lock = loader->lock;
    return settle_unlisted(loader) &&
           (policy->network.tier != TIER_NONE ||
            cover_all(loader, loader->tier_origin, ROLE_DENY, "tier = none")) &&
           (loader->lock.layer != LAYER_SYSTEM ||
            cover_all(loader, loader->lock, ROLE_LOCK, "locked = true")) &&
           (!policy->only || cover_all(loader, (struct origin){LAYER_FLAGS, POLICY_ONLY_ORIGIN, 0},
                                       ROLE_ONLY, "leaves out the hosts that your files allow")) &&
           (table_seal(policy->network.rules) || fault_memory(loader->fault));
}
