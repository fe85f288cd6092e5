/* Seeded random policies and manifests, for the properties of the view and of its readers. */
#pragma once

#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

#include "policy/files/view.h"

#define HOME "/home/u"
#define WORK HOME "/p"

enum {
    SEEDS = 20000,
    LINES_MAX = 6,
    FACTS_MAX = 64,
};

/* Lines name these, and each is asked about, as is a new file in it. */
static const char *const paths[] = {
    "/home",
    HOME,
    HOME "/a",
    HOME "/a/b",
    HOME "/.ssh",
    HOME "/.ssh/key",
    HOME "/.vimrc",
    HOME "/.nvm",
    HOME "/.own",
    WORK,
    WORK "/.env",
    WORK "/.git",
    WORK "/.git/hooks",
    WORK "/.git/new",
    WORK "/d",
    WORK "/d/.env",
    WORK "/d/e",
    "/srv",
    "/srv/x",
    "/srv/x/y",
    "/usr",
    "/tmp",
    "/tmp/t",
};

static const struct fact surveyed[] = {
    {.path = "/", .reason = REASON_ROOT},
    {.path = "/tmp", .reason = REASON_TEMPORARY},
    {.path = "/home", .reason = REASON_UNNEEDED},
    {.path = "/srv", .reason = REASON_UNNEEDED},
    {.path = HOME, .reason = REASON_HOME, .source = HOME "/.own/home"},
    {.path = HOME "/.own", .reason = REASON_OWN_FOLDER},
    {.path = HOME "/.ssh", .reason = REASON_CREDENTIAL},
    {.path = HOME "/.nvm", .reason = REASON_TOOLCHAIN},
    {.path = "/srv/x/y", .reason = REASON_TOOLCHAIN},
    {.path = WORK, .reason = REASON_WORKSPACE},
    {.path = WORK "/.env", .reason = REASON_WORKSPACE_CREDENTIAL},
    {.path = WORK "/d/.env", .reason = REASON_WORKSPACE_CREDENTIAL},
    {.path = WORK "/.git", .reason = REASON_GIT},
    {.path = WORK "/.git/hooks", .reason = REASON_GIT_CONTROL},
    {.path = WORK "/.git/new", .reason = REASON_GIT_ABSENT},
};

struct world {
    unsigned seed, state;
    struct policy policy;
    struct manifest manifest;
    struct fact facts[FACTS_MAX];
};

static inline size_t pick(struct world *world, size_t count)
{
    return (size_t)rand_r(&world->state) % count;
}

static inline const char *pick_path(struct world *world)
{
    return paths[pick(world, COUNT_OF(paths))];
}

static inline void add_line(struct world *world, enum file_reason reason)
{
    const size_t index = world->manifest.count++;
    const enum layer layer = (enum layer)(LAYER_SYSTEM + pick(world, LAYER_FLAGS));

    world->facts[index] = (struct fact){
        .path = pick_path(world), .reason = reason, .origin = {layer, "file", (uint32_t)index}};
}

static inline void make_world(struct world *world, unsigned seed)
{
    static const enum file_reason lines[] = {REASON_READ_LINE, REASON_WRITE_LINE, REASON_HIDE_LINE,
                                             REASON_PROTECT_LINE};

    *world = (struct world){.seed = seed, .state = seed, .manifest.home = HOME};
    world->policy.places = (struct places){.home = HOME, .workspace = WORK};
    world->policy.sandbox.mode = (enum mode)pick(world, MODE_NETWORK + 1);
    world->policy.filesystem.git_writable = pick(world, 2) == 0;
    world->policy.filesystem.minimal_system = pick(world, 4) == 0;
    memcpy(world->facts, surveyed, sizeof(surveyed));
    world->manifest.facts = world->facts;
    world->manifest.count = COUNT_OF(surveyed);
    /* A dotfile may be a link to anywhere. */
    world->facts[world->manifest.count++] =
        (struct fact){.path = HOME "/.vimrc", .reason = REASON_DOTFILE, .source = pick_path(world)};
    for (size_t left = pick(world, LINES_MAX + 1); left > 0; left--)
        add_line(world, lines[pick(world, COUNT_OF(lines))]);
}

/* NULL if the policy hides the workspace, so that nothing runs. */
static inline struct view *build(const struct world *world)
{
    struct fault fault;
    struct view *view = view_build(&world->policy, &world->manifest, &fault);

    if (view == NULL)
        assert_non_null(strstr(fault.text, "is hidden by the policy"));
    return view;
}
