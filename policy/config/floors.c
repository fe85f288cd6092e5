#include "policy/config/floors.h"

static bool refuse(struct loader *loader, const char *what, const struct origin *by)
{
    return !loader_skip(loader, "%s at %s", what, loader_where(loader, by));
}

static bool binds(const struct loader *loader, const struct origin *since)
{
    return since->file != NULL && since->layer < loader->at.origin.layer;
}

bool floors_admit(struct loader *loader, enum scope scope)
{
    if (loader->at.origin.layer != LAYER_WORKSPACE || scope == SCOPE_ALWAYS)
        return true;
    if (scope != SCOPE_TRUSTED)
        return !loader_skip(loader, "a workspace's file never sets it; put it in %s",
                            loader->policy->places.user_file_shown);
    loader->at.needs_trust = true;
    if (loader->policy->internal->workspace_trusted)
        return true;
    return !loader_skip(loader,
                        "the file is not trusted as it stands; review it with: postern trust");
}

bool floors_leave_out(struct loader *loader)
{
    const struct policy *policy = loader->policy;
    const enum layer layer = loader->at.origin.layer;
    const bool left_out = (policy->only && layer >= LAYER_USER && layer <= LAYER_WORKSPACE) ||
                          (loader->at.in_command && policy->program_is_untrusted) ||
                          loader->other_root != NULL;

    loader->shows_nothing |= left_out;
    return left_out;
}

bool floors_admit_rank(struct loader *loader, uint64_t looseness, enum scope to_loosen)
{
    struct key_state *state = &loader->states[keys_index(loader->at.key)];
    const struct origin *origin = &loader->at.origin;

    loader->looseness = looseness;
    if (state->is_ranked && looseness > state->looseness && floors_leave_out(loader))
        return false;
    /*
     * Trust lasts after the other layers have changed, so `postern trust` shows this line even if
     * it loosens nothing today.
     */
    if (origin->layer == LAYER_WORKSPACE && to_loosen == SCOPE_TRUSTED && looseness > 0)
        loader->at.needs_trust = true;
    if (binds(loader, &state->floor_origin) && looseness > state->floor)
        return refuse(loader, "it is looser than the floor set", &state->floor_origin);
    if (origin->layer == LAYER_WORKSPACE && state->is_ranked && looseness > state->looseness) {
        if (to_loosen == SCOPE_NEVER)
            return !loader_skip(loader, "a workspace's file may only tighten it");
        if (!floors_admit(loader, to_loosen))
            return false;
    }
    state->is_ranked = true;
    state->looseness = looseness;
    if (origin->layer == LAYER_SYSTEM) {
        state->floor = looseness;
        state->floor_origin = *origin;
    }
    return true;
}

bool floors_admit_latch(struct loader *loader, struct origin *since, bool on)
{
    if (binds(loader, since)) {
        loader->shows_nothing = true;
        return on || refuse(loader, "it is pinned on", since);
    }
    if (!on && since->file != NULL && floors_leave_out(loader))
        return false;
    *since = on ? loader->at.origin : (struct origin){0};
    return true;
}

bool floors_admit_host(struct loader *loader)
{
    return !binds(loader, &loader->lock) || refuse(loader, "the hosts are locked", &loader->lock);
}

bool floors_admit_unlisted(struct loader *loader, enum unlisted unlisted)
{
    if (unlisted != UNLISTED_REFUSE && loader->lock.file != NULL)
        return refuse(loader, "the hosts are locked", &loader->lock);
    if (unlisted == UNLISTED_ALLOW && loader->yolo_ban.file != NULL)
        return refuse(loader, "disable_yolo is set", &loader->yolo_ban);
    return true;
}

bool floors_admit_open_tier(struct loader *loader)
{
    const struct key_state *state = &loader->states[keys_index(loader->at.key)];
    const bool system_permits = state->floor_origin.file != NULL && state->floor == TIER_OPEN;
    const struct origin *const bars[] = {&loader->lock, &loader->yolo_ban, &loader->system_denial};

    for (size_t i = 0; i < COUNT_OF(bars); i++)
        if (binds(loader, bars[i]) && !(system_permits && bars[i]->layer == LAYER_SYSTEM))
            return refuse(loader, "the open tier would go round the rule", bars[i]);
    return true;
}

bool floors_admit_token(struct loader *loader)
{
    const enum layer layer = loader->at.origin.layer;
    const struct key *key = keys_find(SECTION_NETWORK, slice_of("tier"), loader->fault);
    const struct key_state *tier = &loader->states[keys_index(key)];

    if (layer != LAYER_USER && layer != LAYER_HERE)
        return !loader_skip(loader, "it does not confine the network, so it counts only in %s",
                            loader->policy->places.user_file_shown);
    if (tier->floor_origin.file != NULL && tier->floor != TIER_OPEN)
        return refuse(loader, "it would go round the tier that is set", &tier->floor_origin);
    return floors_admit_open_tier(loader);
}
