/*
 * The Windows plan, its ACEs and its journal. A model of Windows' access check reads the very bytes
 * that would be written, so this tests what postern asks for, and not what Windows makes of it.
 */
#include "tests/unit/view_fixture.h"

#include "launcher/windows/files/acl.h"
#include "launcher/windows/files/journal_format.h"

#define SID(last)                            \
    {                                        \
        "\1\1\0\0\0\0\0\5" last "\0\0\0", 12 \
    }

enum {
    PLAN_SEEDS = 3000,
    ALLOW = 0,
    DENY = 1,
    CALLBACK = 9,
    PASSED_DOWN = 0x03,
    ONLY_PASSED_DOWN = 0x0b,
    INHERITED = 0x10,
    READ = 0x1,
    WRITE = 0x2,
    DELETE_CHILD = 0x40,
    LOOK = 0x80,
    DELETE = 0x10000,
    CHANGE_LIST = 0x40000,
    ALL = 0x1f01ff,
};

static const struct slice user = SID("u");
static const struct acl_sids run = {SID("a"), SID("d"), SID("e")};
static const struct acl_sids other_run = {SID("A"), SID("D"), SID("e")};

struct list_head {
    uint16_t revision, size, count, zero;
};

struct plain_ace {
    uint8_t type, flags;
    uint16_t size;
    uint32_t rights;
    char sid[12];
};

static void add_ace(struct buffer *acl, uint8_t type, uint8_t flags, uint32_t rights,
                    struct slice sid)
{
    struct plain_ace ace = {type, flags, sizeof(ace), rights, ""};
    struct list_head head = {2, 0, 0, 0};

    if (acl->length == 0)
        buffer_add(acl, (struct slice){(char *)&head, sizeof(head)});
    memcpy(ace.sid, sid.at, sizeof(ace.sid));
    buffer_add(acl, (struct slice){(char *)&ace, sizeof(ace)});
    head.size = (uint16_t)acl->length;
    head.count = (uint16_t)(acl->length / sizeof(ace));
    memcpy(acl->at, &head, sizeof(head));
}

static bool is(const struct plain_ace *ace, struct slice sid)
{
    return memcmp(ace->sid, sid.at, sid.length) == 0;
}

/* The first ACE that names the right and one of the two SIDs decides. */
static bool pass_allows(const struct buffer *acl, struct slice one, struct slice other,
                        bool heeds_denials, uint32_t right)
{
    for (size_t at = sizeof(struct list_head); at < acl->length; at += sizeof(struct plain_ace)) {
        struct plain_ace ace;
        memcpy(&ace, acl->at + at, sizeof(ace));
        if ((is(&ace, one) || is(&ace, other)) && (ace.rights & right) &&
            (ace.type == ALLOW || heeds_denials))
            return ace.type == ALLOW;
    }
    return false;
}

/* A restricted token in a container needs both the restricting SIDs' leave and the container's. */
static bool allows(const struct buffer *acl, const struct acl_sids *sids, uint32_t right)
{
    return pass_allows(acl, user, sids->denied, true, right) &&
           pass_allows(acl, sids->allowed, sids->everyone, false, right);
}

static enum acl_result mark(struct buffer *acl, const struct acl_sids *sids, enum mark kind)
{
    struct buffer out = {0};
    const enum acl_result result = acl_mark(buffer_slice(acl), sids, kind, true, &out);

    buffer_free(acl);
    *acl = out;
    return result;
}

static void unmark(struct buffer *acl, const struct acl_sids *sids)
{
    struct buffer out = {0};

    assert_true(acl_unmark(buffer_slice(acl), sids, &out) >= ACL_UNCHANGED);
    buffer_free(acl);
    *acl = out;
}

/* The list of a folder of the user's, once the plan is carried out. */
static struct buffer acl_at(const struct plan *plan, const char *path, bool is_public)
{
    const struct step *over = plan_find(plan, path);
    struct buffer acl = {0};

    add_ace(&acl, ALLOW, 0, ALL, user);
    if (is_public)
        add_ace(&acl, ALLOW, PASSED_DOWN, READ, run.everyone);
    if (over != NULL && over->mark != MARK_NONE)
        assert_int_equal(mark(&acl, &run, over->mark), ACL_CHANGED);
    for (size_t i = 0; i < plan->count; i++)
        if (!mark_descends(plan->steps[i].mark) && strcmp(plan->steps[i].path, path) == 0)
            assert_int_equal(mark(&acl, &run, plan->steps[i].mark), ACL_CHANGED);
    return acl;
}

static void for_each_plan(void (*check)(const struct view *, const struct plan *, const char *))
{
    size_t planned = 0;

    for (unsigned seed = 0; seed < PLAN_SEEDS; seed++) {
        AUTO_PLAN struct plan plan = {0};
        struct world world;
        struct fault fault;

        make_world(&world, seed);
        struct view *view = build(&world);
        if (view == NULL)
            continue;
        const bool is_made = plan_add_view(&plan, view, &fault) && plan_finish(&plan, &fault);
        const struct entry *absent = view_find(view, WORK "/.git/new");
        assert_int_equal(is_made, world.policy.sandbox.mode != MODE_NETWORK &&
                                      !(absent->access == ACCESS_FORBID && absent->required));
        planned += is_made;
        for (size_t i = 0; is_made && i < COUNT_OF(paths); i++)
            check(view, &plan, paths[i]);
        view_free(view);
    }
    assert_true(planned > PLAN_SEEDS / 2);
}

static void check_rights(const struct view *view, const struct plan *plan, const char *path)
{
    const struct entry *entry = view_find(view, path);
    AUTO_BUFFER struct buffer acl = acl_at(plan, path, false);

    /* This name does not exist, and the plan announces that it can be made. */
    if (entry->access == ACCESS_FORBID) {
        assert_true(plan->notices.count > 0);
        return;
    }
    if (allows(&acl, &run, WRITE) != view_allows(view, path, true))
        fail_msg("writing %s, under the entry for %s (access %d)", path, entry->path,
                 entry->access);
    if (entry == view->entries)
        return;
    assert_int_equal(allows(&acl, &run, READ), access_shows_host(entry->access));
    assert_false(allows(&acl, &run, CHANGE_LIST));
    assert_false(allows(&acl, &run, DELETE_CHILD));
    assert_false(allows(&acl, &other_run, READ));
}

TEST(aces_give_what_the_view_allows_and_no_more)
{
    for_each_plan(check_rights);
}

static void check_public(const struct view *view, const struct plan *plan, const char *path)
{
    const struct entry *entry = view_find(view, path);
    AUTO_BUFFER struct buffer acl = acl_at(plan, path, true);

    if (entry->access == ACCESS_HIDE && !entry->redundant && entry->reason == REASON_HIDE_LINE)
        assert_false(allows(&acl, &run, READ));
}

TEST(a_hide_line_holds_where_every_container_may_read)
{
    for_each_plan(check_public);
}

static void check_pins(const struct view *view, const struct plan *plan, const char *path)
{
    const struct entry *entry = view_find(view, path);
    const struct step *step = plan_at(plan, path);
    char folder[PATH_MAX];

    if (step == NULL || step->mark == MARK_NONE)
        return;
    assert_true(step->required || !entry->required || entry->redundant);
    (void)slice_copy(slice_of(path), folder, sizeof(folder));
    do {
        AUTO_BUFFER struct buffer acl = acl_at(plan, folder, false);
        assert_false(allows(&acl, &run, DELETE));
        assert_true(!mark_shows(step->mark) || allows(&acl, &run, LOOK));
    } while (path_up(folder) && strcmp(folder, "/") != 0);
}

TEST(the_folders_on_the_way_can_be_looked_at_but_not_renamed)
{
    for_each_plan(check_pins);
}

static void check_lines(const struct view *view, const struct plan *plan, const char *path)
{
    AUTO_BUFFER struct buffer acl = acl_at(plan, path, false);

    if (strcmp(path, "/srv/x/y") == 0) /* a toolchain */
        assert_int_equal(allows(&acl, &run, READ), view_allows(view, path, false));
}

TEST(a_toolchain_outside_home_is_granted_too)
{
    for_each_plan(check_lines);
}

TEST(a_draft_is_refused_and_never_taken_for_the_workspace)
{
    AUTO_PLAN struct plan plan = {0};
    struct world world;
    struct fault fault;

    make_world(&world, 0);
    world.policy.sandbox.mode = MODE_WORKSPACE;
    world.manifest.count = COUNT_OF(surveyed);
    world.manifest.draft = HOME "/.own/draft";
    struct view *view = build(&world);
    assert_false(plan_add_view(&plan, view, &fault));
    view_free(view);
}

TEST(a_private_copy_leaves_the_guard_that_it_stands_for)
{
    AUTO_PLAN struct plan plan = {0};
    struct world world;
    struct fault fault;

    make_world(&world, 0);
    world.policy.sandbox.mode = MODE_WORKSPACE;
    world.manifest.count = COUNT_OF(surveyed);
    world.facts[world.manifest.count++] =
        (struct fact){.path = WORK "/.env", .reason = REASON_PRIVATE_COPY, .source = "/copy"};
    struct view *view = build(&world);
    assert_int_equal(view_find(view, WORK "/.env")->access, ACCESS_REPLACE_WRITABLE);
    assert_true(plan_add_view(&plan, view, &fault) && plan_finish(&plan, &fault));
    assert_int_equal(plan_find(&plan, WORK "/.env")->mark, MARK_HIDE);
    view_free(view);
}

TEST(overlapping_runs_leave_the_list_as_it_was)
{
    const unsigned marks = MARK_KINDS - MARK_READ;

    for (unsigned seed = 0; seed < 2 * marks * marks; seed++) {
        const enum mark one = MARK_READ + seed / 2 % marks, another = MARK_READ + seed / 2 / marks;
        const struct acl_sids *first = seed % 2 ? &run : &other_run;
        const struct acl_sids *last = seed % 2 ? &other_run : &run;
        AUTO_BUFFER struct buffer before = {0}, acl = {0}, alone = {0};

        /* In an order that Windows' own calls would correct, and with a kind that is not plain. */
        add_ace(&before, ALLOW, 0, ALL, user);
        add_ace(&before, DENY, PASSED_DOWN, WRITE, run.everyone);
        add_ace(&before, CALLBACK, 0, READ, run.allowed);
        add_ace(&before, ALLOW, INHERITED, READ, user);
        buffer_add(&acl, buffer_slice(&before));
        buffer_add(&alone, buffer_slice(&before));
        assert_int_equal(mark(&acl, first, one), ACL_CHANGED);
        assert_int_equal(mark(&acl, last, another), ACL_CHANGED);
        assert_int_equal(mark(&acl, last, another), ACL_UNCHANGED);
        assert_int_equal(mark(&alone, last, another), ACL_CHANGED);
        unmark(&acl, first);
        assert_int_equal(acl.length, alone.length);
        assert_memory_equal(acl.at, alone.at, alone.length);
        unmark(&acl, last);
        assert_int_equal(acl.length, before.length);
        assert_memory_equal(acl.at, before.at, before.length);
    }
}

/* As when a hidden file has a second name, or was replaced and has inherited a grant. */
TEST(a_denial_beats_a_grant_on_the_same_file)
{
    AUTO_BUFFER struct buffer acl = {0};

    add_ace(&acl, ALLOW, 0, ALL, user);
    (void)mark(&acl, &run, MARK_HIDE);
    (void)mark(&acl, &run, MARK_WRITE);
    assert_false(allows(&acl, &run, READ) || allows(&acl, &run, WRITE));
}

TEST(a_damaged_or_full_list_is_refused)
{
    AUTO_BUFFER struct buffer acl = {0}, out = {0};

    add_ace(&acl, ALLOW, 0, ALL, user);
    for (size_t length = 0; length < acl.length; length++) {
        acl.at[2] = (char)length;
        assert_int_equal(acl_unmark((struct slice){acl.at, length}, &run, &out), ACL_MALFORMED);
    }
    while (acl.length + 2 * sizeof(struct plain_ace) <= UINT16_MAX)
        add_ace(&acl, ALLOW, 0, ALL, user);
    assert_int_equal(mark(&acl, &run, MARK_READ), ACL_CHANGED);
    assert_int_equal(mark(&acl, &other_run, MARK_READ), ACL_FULL);
}

TEST(a_folder_is_public_only_if_it_passes_that_down)
{
    AUTO_BUFFER struct buffer acl = {0};

    add_ace(&acl, ALLOW, PASSED_DOWN, ALL, user);
    assert_false(acl_is_public(buffer_slice(&acl), &run, false));
    add_ace(&acl, ALLOW, 0, READ, run.everyone);
    assert_true(acl_is_public(buffer_slice(&acl), &run, false));
    assert_false(acl_is_public(buffer_slice(&acl), &run, true));
    add_ace(&acl, ALLOW, ONLY_PASSED_DOWN, 0x80000000U, run.everyone);
    assert_true(acl_is_public(buffer_slice(&acl), &run, true));
}

TEST(a_journal_cut_anywhere_gives_the_whole_records_before_the_cut)
{
    AUTO_PLAN struct plan plan = {0};
    AUTO_BUFFER struct buffer journal = {0};
    struct fault fault;
    size_t whole = 0;

    plan_add(&plan, "/a/b c", MARK_WRITE, true);
    plan_add(&plan, "/a/b c/\n", MARK_HIDE, true);
    assert_true(plan_finish(&plan, &fault));
    journal_format_add(&journal, &plan);
    for (size_t length = 1; length <= journal.length; length++) {
        AUTO_PLAN struct plan read = {0};
        whole += journal.at[length - 1] == '\0';
        assert_true(journal_format_parse((struct slice){journal.at, length}, &read));
        assert_int_equal(read.count, whole);
        for (size_t i = 0; i < whole; i++) {
            assert_string_equal(read.steps[i].path, plan.steps[i].path);
            assert_int_equal(read.steps[i].mark, plan.steps[i].mark);
        }
    }
    assert_int_equal(whole, 4);
    assert_false(journal_format_parse((struct slice){"X/a", 4}, &plan));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(aces_give_what_the_view_allows_and_no_more),
        cmocka_unit_test(a_hide_line_holds_where_every_container_may_read),
        cmocka_unit_test(the_folders_on_the_way_can_be_looked_at_but_not_renamed),
        cmocka_unit_test(a_toolchain_outside_home_is_granted_too),
        cmocka_unit_test(a_draft_is_refused_and_never_taken_for_the_workspace),
        cmocka_unit_test(a_private_copy_leaves_the_guard_that_it_stands_for),
        cmocka_unit_test(overlapping_runs_leave_the_list_as_it_was),
        cmocka_unit_test(a_denial_beats_a_grant_on_the_same_file),
        cmocka_unit_test(a_damaged_or_full_list_is_refused),
        cmocka_unit_test(a_folder_is_public_only_if_it_passes_that_down),
        cmocka_unit_test(a_journal_cut_anywhere_gives_the_whole_records_before_the_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
