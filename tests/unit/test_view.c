/* Properties of the view, over seeded random policies. Nothing here touches the disk. */
#include "tests/unit/view_fixture.h"

/* What a back end gives that applies the entries in order, each over those before it. */
static enum access applied(const struct view *view, const char *path)
{
    enum access access = ACCESS_NONE;

    VIEW_EACH (entry, view) {
        if (!entry->redundant && path_within(path, entry->path))
            access = entry->access;
    }
    return access;
}

static void print_view(const struct view *view)
{
    for (size_t i = COUNT_OF(surveyed); i < view->manifest->count; i++) {
        const struct fact *fact = &view->manifest->facts[i];
        print_error("%s in layer %d: %s\n", access_reason_text(fact->reason),
                    (int)fact->origin.layer, fact->path);
    }
    VIEW_EACH (entry, view)
        print_error("    %s: access %d, %s%s\n", entry->path, (int)entry->access,
                    access_reason_text(entry->reason), entry->redundant ? ", redundant" : "");
}

static void for_each_path(const struct world *world, const struct view *one,
                          const struct view *other,
                          bool (*holds)(const struct view *, const struct view *, const char *))
{
    char child[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_true(path_join(child, paths[i], "file"));
        if (holds(one, other, paths[i]) && holds(one, other, child))
            continue;
        print_view(one);
        print_view(other);
        fail_msg("seed %u, at or in %s", world->seed, paths[i]);
    }
}

static bool is_no_wider(const struct view *before, const struct view *after, const char *path)
{
    /* A copy is not the host's file of that name, and at a forbidden path there is none to read. */
    const bool no_file =
        applied(after, path) == ACCESS_COPY || applied(before, path) == ACCESS_FORBID;

    return (no_file || view_allows(before, path, false) || !view_allows(after, path, false)) &&
           (view_allows(before, path, true) || !view_allows(after, path, true));
}

static void tighten(struct world *world)
{
    struct policy *policy = &world->policy;

    switch (pick(world, 6)) {
    case 0:
        policy->sandbox.mode = policy->sandbox.mode == MODE_NETWORK ? MODE_WORKSPACE : MODE_STRICT;
        break;
    case 1:
        policy->filesystem.git_writable = false;
        break;
    case 2:
        policy->filesystem.minimal_system = true;
        break;
    case 3:
        policy->filesystem.read_only = true;
        policy->filesystem.read_only_origin.layer = LAYER_FLAGS;
        break;
    default:
        add_line(world, pick(world, 2) == 0 ? REASON_HIDE_LINE : REASON_PROTECT_LINE);
    }
}

TEST(a_tighter_layer_never_widens)
{
    static struct world world, tighter;

    for (unsigned seed = 0; seed < SEEDS; seed++) {
        make_world(&world, seed);
        make_world(&tighter, seed);
        tighten(&tighter);

        struct view *before = build(&world);
        struct view *after = build(&tighter);
        assert_true(before != NULL || after == NULL);
        if (after != NULL)
            for_each_path(&tighter, before, after, is_no_wider);
        view_free(before);
        view_free(after);
    }
}

TEST(a_hidden_path_is_never_reachable_under_another_name)
{
    static struct world world;
    size_t hidden = 0;

    for (unsigned seed = 0; seed < SEEDS; seed++) {
        make_world(&world, seed);

        struct view *view = build(&world);
        if (view == NULL)
            continue;
        const char *source = world.facts[COUNT_OF(surveyed)].source;
        const struct entry *decides = view_find(view, source);
        /* A hidden folder may hold a harmless dotfile, as ~/.ssh holds known_hosts. */
        if (decides->access == ACCESS_HIDE && decides->reason != REASON_UNNEEDED &&
            (decides->required || strcmp(decides->path, source) == 0)) {
            hidden++;
            if (applied(view, HOME "/.vimrc") == ACCESS_COPY)
                fail_msg("seed %u: %s is hidden, and copied", seed, source);
        }
        view_free(view);
    }
    assert_true(hidden > SEEDS / 20);
}

TEST(the_order_of_lines_does_not_matter)
{
    static struct world world, shuffled;

    for (unsigned seed = 0; seed < SEEDS; seed++) {
        make_world(&world, seed);
        make_world(&shuffled, seed);
        for (size_t i = shuffled.manifest.count; i > 1; i--) {
            const size_t other = pick(&shuffled, i);
            const struct fact last = shuffled.facts[i - 1];
            shuffled.facts[i - 1] = shuffled.facts[other];
            shuffled.facts[other] = last;
        }

        struct view *one = build(&world);
        struct view *other = build(&shuffled);
        assert_int_equal(one != NULL ? one->count : 0, other != NULL ? other->count : 0);
        for (size_t i = 0; one != NULL && other != NULL && i < one->count; i++) {
            const struct entry *left = &one->entries[i];
            const struct entry *right = &other->entries[i];
            if (strcmp(left->path, right->path) != 0 || left->access != right->access ||
                left->required != right->required || left->redundant != right->redundant)
                fail_msg("seed %u, at %s", seed, left->path);
        }
        view_free(one);
        view_free(other);
    }
}

static bool answers_as_applied(const struct view *view, const struct view *same, const char *path)
{
    const enum access access = applied(same, path);

    return view_allows(view, path, true) == (access == ACCESS_WRITE) &&
           view_allows(view, path, false) == (access_shows_host(access) || access == ACCESS_COPY);
}

TEST(check_agrees_with_what_a_back_end_applies)
{
    static struct world world;

    for (unsigned seed = 0; seed < SEEDS; seed++) {
        make_world(&world, seed);

        struct view *view = build(&world);
        if (view != NULL)
            for_each_path(&world, view, view, answers_as_applied);
        view_free(view);
    }
}

TEST(no_line_opens_posterns_own_folder)
{
    static struct world world;

    for (unsigned seed = 0; seed < SEEDS; seed++) {
        make_world(&world, seed);

        struct view *view = build(&world);
        if (view != NULL && view_allows(view, HOME "/.own/file", false))
            fail_msg("seed %u", seed);
        view_free(view);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tighter_layer_never_widens),
        cmocka_unit_test(a_hidden_path_is_never_reachable_under_another_name),
        cmocka_unit_test(the_order_of_lines_does_not_matter),
        cmocka_unit_test(check_agrees_with_what_a_back_end_applies),
        cmocka_unit_test(no_line_opens_posterns_own_folder),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
