/*
 * The Seatbelt profile, as text and as tests/seatbelt/evaluator.h reads it. After a change to the
 * generator, POSTERN_TEST_GOLDEN=write renews the golden profiles: read their difference.
 */
#include "tests/unit/view_fixture.h"

#include "launcher/darwin/profile.h"
#include "policy/base/storage.h"
#include "tests/seatbelt/evaluator.h"

#define PRIVATE_HOME HOME "/.own/home"
#define DRAFT HOME "/.own/draft"
#define RUN "/tmp/run"
#define MARK "postern.0123.inside"

enum {
    PROFILE_SEEDS = 1000,
    GOLDEN_MAX = 1 << 20,
    PROXY_PORT = 49152,
    PUBLISHED_PORT = 3000,
};

static const char *const reading[] = {"file-read-data", "file-read-xattr", "file-map-executable",
                                      "file-clone", "process-exec"};
static const char *const writing[] = {"file-write-data", "file-write-mode", "file-link"};

struct made {
    struct view *view;
    struct profile profile;
    struct evaluator *evaluator;
};

/* False if the policy hides the workspace. */
static bool make(struct made *made, const struct world *world)
{
    static const struct profile_path own[] = {{RUN, ACCESS_HIDE, false},
                                              {RUN "/bin", ACCESS_READ, false},
                                              {RUN "/tmp", ACCESS_WRITE, true}};
    static const uint16_t reachable[] = {PROXY_PORT}, listening[] = {PUBLISHED_PORT};
    const bool has_proxy = world->policy.network.tier == TIER_PROXY_ONLY;
    struct fault fault;

    *made = (struct made){.view = build(world)};
    if (made->view == NULL)
        return false;

    const struct profile_request request = {
        .view = made->view,
        .own = own,
        .own_count = COUNT_OF(own),
        .socket = RUN "/socket",
        .terminal = "/dev/ttys007",
        .reachable = {reachable, has_proxy},
        .listening = {listening, has_proxy},
        .mark = MARK,
    };
    assert_true(profile_build(&made->profile, &request, &fault));
    made->evaluator =
        evaluator_new(buffer_text(&made->profile.text), made->profile.parameters.at, &fault);
    if (made->evaluator == NULL)
        fail_msg("%s in:\n%s", fault.text, buffer_text(&made->profile.text));
    return true;
}

static void unmake(struct made *made)
{
    evaluator_free(made->evaluator);
    profile_free(&made->profile);
    view_free(made->view);
}

static bool allows(const struct made *made, struct question question)
{
    const enum answer answer = evaluator_ask(made->evaluator, question);

    if (answer == ANSWER_UNCLEAR)
        fail_msg("%s of %s depends on how rules rank", question.operation, question.path);
    return answer == ANSWER_ALLOW;
}

static bool may(const struct made *made, const char *operation, const char *path)
{
    return allows(made, (struct question){.operation = operation, .path = path});
}

static void add_fact(struct world *world, const char *path, enum file_reason reason, mode_t type)
{
    world->facts[world->manifest.count++] =
        (struct fact){.path = path, .source = HOME "/.own/copy", .reason = reason, .type = type};
}

/* The usual policy, with no lines. */
static void make_plain_world(struct world *world)
{
    make_world(world, 0);
    world->manifest.count = COUNT_OF(surveyed);
    for (size_t i = 0; i < world->manifest.count; i++)
        world->facts[i].type = world->facts[i].reason == REASON_GIT_ABSENT ? 0 : S_IFDIR;
    add_fact(world, "/dev", REASON_DEVICES, S_IFDIR);
    world->policy = (struct policy){.places = world->policy.places,
                                    .network.tier = TIER_PROXY_ONLY,
                                    .sandbox.mode = MODE_WORKSPACE};
}

/* Adds what the shared worlds lack: copies in place of guarded files, and `--read-only`. */
static void make_rich_world(struct world *world, unsigned seed)
{
    static const enum file_reason copies[] = {REASON_COMMITTED_COPY, REASON_PRIVATE_COPY,
                                              REASON_GIT_OWN_CONFIG, REASON_GIT_LFS};

    make_world(world, seed);
    add_fact(world, pick_path(world), copies[pick(world, COUNT_OF(copies))], S_IFREG);
    world->policy.filesystem.read_only = pick(world, 8) == 0;
    world->policy.filesystem.read_only_origin.layer = LAYER_FLAGS;
}

typedef bool path_property(const struct made *made, const char *path);

static void for_all(bool with_draft, path_property *holds)
{
    static struct world world;
    char child[PATH_MAX];
    struct made made;
    size_t count = 0;

    for (unsigned seed = 0; seed < PROFILE_SEEDS; seed++) {
        make_rich_world(&world, seed);
        world.manifest.draft = with_draft ? DRAFT : NULL;
        if (!make(&made, &world))
            continue;
        for (size_t i = 0; i < COUNT_OF(paths); i++) {
            assert_true(path_join(child, paths[i], "file"));
            if (holds(&made, paths[i]) && holds(&made, child))
                continue;
            VIEW_EACH (entry, made.view)
                print_error("%s: access %d, %s%s\n", entry->path, (int)entry->access,
                            access_reason_text(entry->reason),
                            entry->redundant ? ", redundant" : "");
            fail_msg("seed %u, at or in %s", seed, paths[i]);
        }
        count++;
        unmake(&made);
    }
    assert_true(count > PROFILE_SEEDS / 2);
}

/* What the view gives of the host's own file. A copy is read in another place, or not at all. */
static bool view_shows(const struct view *view, const char *path)
{
    const struct entry *entry = view_find(view, path);

    if (access_replaces(entry->access))
        return entry->replaced == ACCESS_PROTECT;
    return entry->access != ACCESS_COPY && view_allows(view, path, false);
}

static bool agrees_at(const struct made *made, const char *path, const char *place)
{
    for (size_t i = 0; i < COUNT_OF(reading); i++)
        if (may(made, reading[i], place) != view_shows(made->view, path))
            return false;
    for (size_t i = 0; i < COUNT_OF(writing); i++)
        if (may(made, writing[i], place) != view_allows(made->view, path, true))
            return false;
    return view_allows(made->view, path, true) ||
           !(may(made, "file-write-unlink", place) || may(made, "file-write-create", place));
}

static bool agrees(const struct made *made, const char *path)
{
    return agrees_at(made, path, path);
}

TEST(the_profile_agrees_with_the_view)
{
    for_all(false, agrees);
}

static bool agrees_in_draft(const struct made *made, const char *path)
{
    char place[PATH_MAX];

    if (!path_within(path, WORK))
        return agrees(made, path);
    assert_true(path_join(place, DRAFT, path_after(path, WORK)));
    return agrees_at(made, path, strcmp(path, WORK) == 0 ? DRAFT : place) &&
           !may(made, "file-read-data", path) && !may(made, "file-write-data", path);
}

TEST(a_draft_gets_the_rules_of_the_workspace_which_is_closed)
{
    for_all(true, agrees_in_draft);
}

/* A path that the view guards in a writable folder: no folder above it can go or be replaced. */
static bool is_pinned(const struct made *made, const char *path)
{
    const struct entry *entry = view_find(made->view, path);
    const bool must_stay_empty = entry->type == 0 && entry->access == ACCESS_PROTECT;
    char folder[PATH_MAX];

    if (entry->access == ACCESS_WRITE)
        return entry->redundant || entry->above == NULL ||
               !may(made, "file-write-unlink", entry->path);
    (void)slice_copy(slice_of(entry->path), folder, sizeof(folder));
    while (path_up(folder) && strcmp(folder, "/") != 0)
        if (may(made, "file-write-unlink", folder) ||
            (must_stay_empty && may(made, "file-write-create", folder)))
            return false;
    return true;
}

TEST(no_folder_above_a_guard_can_be_renamed)
{
    for_all(false, is_pinned);
}

static bool is_free_to_change(const struct made *made, const char *path)
{
    return strcmp(path_name(path), "file") != 0 || !view_allows(made->view, path, true) ||
           (may(made, "file-write-unlink", path) && may(made, "file-write-create", path));
}

TEST(files_beside_a_guard_can_be_made_and_removed)
{
    for_all(false, is_free_to_change);
}

static bool can_be_walked_to(const struct made *made, const char *path)
{
    char folder[PATH_MAX];

    (void)slice_copy(slice_of(path), folder, sizeof(folder));
    while (may(made, "file-read-data", path) && path_up(folder))
        if (!may(made, "file-read-metadata", folder))
            return false;
    return strcmp(path_name(path), "file") != 0 ||
           may(made, "file-read-metadata", path) == may(made, "file-read-data", path);
}

TEST(realpath_works_for_what_is_shown_and_for_no_file_in_a_hidden_folder)
{
    for_all(false, can_be_walked_to);
}

TEST(the_run_has_its_own_folders_and_no_other_runs)
{
    static struct world world;
    struct made made;

    make_plain_world(&world);
    assert_true(make(&made, &world));
    assert_true(may(&made, "file-write-create", PRIVATE_HOME "/x"));
    assert_true(may(&made, "file-write-create", RUN "/tmp/x"));
    assert_true(may(&made, "process-exec", RUN "/bin/x"));
    assert_false(may(&made, "file-write-unlink", PRIVATE_HOME));
    assert_false(may(&made, "file-write-create", RUN "/bin/x"));
    assert_false(may(&made, "file-read-data", "/tmp/other/tmp/x"));
    assert_false(may(&made, "file-read-data", HOME "/.own/other/x"));
    unmake(&made);
}

TEST(a_path_is_never_part_of_the_text)
{
    static const char odd[] = WORK "/\"))(allow default)\n;\\";
    static struct world world;
    struct made made;

    make_plain_world(&world);
    add_fact(&world, odd, REASON_WORKSPACE_CREDENTIAL, S_IFREG);
    assert_true(make(&made, &world));
    assert_null(strstr(buffer_text(&made.profile.text), "allow default"));
    assert_null(strstr(buffer_text(&made.profile.text), HOME));
    assert_false(may(&made, "file-read-data", odd));
    unmake(&made);
}

#define TCP(kind, number, ...)                                            \
    {                                                                     \
        .operation = kind, .protocol = "tcp", .port = number, __VA_ARGS__ \
    }
#define NAMED(kind, text)                   \
    {                                       \
        .operation = (kind), .name = (text) \
    }
#define AT(kind, where, ...)                          \
    {                                                 \
        .operation = kind, .path = where, __VA_ARGS__ \
    }

enum tiers {
    IN_NONE = 1 << TIER_NONE,
    IN_PROXY = 1 << TIER_PROXY_ONLY,
    IN_OPEN = 1 << TIER_OPEN,
    ALWAYS = IN_NONE | IN_PROXY | IN_OPEN,
    NEVER = 0,
};

/* clang-format off */
static const struct {
    struct question question;
    unsigned tiers;
} others[] = {
    {TCP("network-outbound", PROXY_PORT, ), IN_PROXY | IN_OPEN},
    {TCP("network-outbound", PROXY_PORT + 1, ), IN_OPEN},
    {TCP("network-outbound", PROXY_PORT, .is_elsewhere = true), IN_OPEN},
    {TCP("network-outbound", PUBLISHED_PORT, ), IN_OPEN},
    {{.operation = "network-outbound", .protocol = "udp", .port = PROXY_PORT}, IN_OPEN},
    {TCP("network-bind", PUBLISHED_PORT, ), IN_PROXY | IN_OPEN},
    {TCP("network-inbound", PUBLISHED_PORT, ), IN_PROXY | IN_OPEN},
    {TCP("network-bind", PROXY_PORT, ), IN_OPEN},
    {AT("network-outbound", "/private/var/run/mDNSResponder", ), IN_OPEN},
    {AT("network-outbound", RUN "/socket", ), ALWAYS},
    {AT("network-outbound", RUN "/tmp/tmux", ), ALWAYS},
    {AT("network-bind", RUN "/tmp/tmux", ), ALWAYS},
    {AT("network-outbound", "/srv/agent", ), ALWAYS},
    {AT("network-bind", "/srv/agent", ), NEVER},
    {AT("network-outbound", WORK "/server", ), NEVER},
    {AT("network-outbound", "/var/run/docker.sock", ), NEVER},
    {NAMED("mach-lookup", MARK), ALWAYS},
    {NAMED("mach-lookup", "postern.0123.outside"), NEVER},
    {NAMED("mach-lookup", "com.apple.FSEvents"), ALWAYS},
    {NAMED("mach-lookup", "com.apple.trustd.agent"), IN_OPEN},
    {NAMED("mach-lookup", "com.apple.dnssd.service"), NEVER},
    {NAMED("mach-lookup", "com.apple.SecurityServer"), NEVER},
    {NAMED("mach-lookup", "com.apple.securityd.xpc"), NEVER},
    {NAMED("mach-lookup", "com.apple.pasteboard.1"), NEVER},
    {NAMED("mach-lookup", "com.apple.coreservices.launchservicesd"), NEVER},
    {{.operation = "lsopen"}, NEVER},
    {{.operation = "appleevent-send"}, NEVER},
    {{.operation = "job-creation"}, NEVER},
    {{.operation = "signal"}, NEVER},
    {{.operation = "signal", .is_same_sandbox = true}, ALWAYS},
    {{.operation = "process-info-pidinfo"}, NEVER},
    {{.operation = "process-info-pidinfo", .is_same_sandbox = true}, ALWAYS},
    {NAMED("sysctl-read", "hw.ncpu"), ALWAYS},
    {NAMED("sysctl-read", "kern.procargs2"), NEVER},
    {NAMED("system-fcntl", "80"), NEVER},
    {NAMED("system-fcntl", "110"), NEVER},
    {NAMED("system-fcntl", "3"), ALWAYS},
    {AT("file-write-data", "/dev/null", ), ALWAYS},
    {AT("file-read-data", "/dev/ttys007", ), ALWAYS},
    {AT("file-read-data", "/dev/ttys001", ), NEVER},
    {AT("file-write-data", "/dev/ttys001", ), NEVER},
    {AT("file-write-data", "/dev/ttys001", .is_own_terminal = true), ALWAYS},
    {AT("file-read-data", "/dev/disk0", ), NEVER},
    {AT("file-ioctl", "/dev/ttys007", .name = "1"), ALWAYS},
    {AT("file-ioctl", "/dev/ttys007", .name = "2147578994"), NEVER},
    {AT("file-read-data", WORK "/.ENV", .ignores_case = true), NEVER},
    {AT("file-write-data", WORK "/.Git/config", .ignores_case = true), NEVER},
};
/* clang-format on */

static void add_socket_and_service(struct world *world)
{
    static struct item service = {.text = "com.apple.FSEvents"};

    add_fact(world, "/srv/agent", REASON_SOCKET_LINE, S_IFSOCK);
    world->policy.sandbox.services = (struct items){&service, 1, 1};
}

TEST(all_but_files_is_denied_unless_the_tier_opens_it)
{
    static struct world world;
    struct made made;

    for (enum tier tier = TIER_NONE; tier <= TIER_OPEN; tier++) {
        make_plain_world(&world);
        add_socket_and_service(&world);
        world.policy.network.tier = tier;
        assert_true(make(&made, &world));
        for (size_t i = 0; i < COUNT_OF(others); i++)
            if (allows(&made, others[i].question) != ((others[i].tiers >> tier & 1) != 0))
                fail_msg("tier %d, row %zu: %s", (int)tier, i, others[i].question.operation);
        unmake(&made);
    }
}

/* Each parameter's value is written in its place, so that a person can read the rules. */
static void spell_out(const struct profile *profile, struct buffer *text)
{
    static const char opening[] = "(param \"P";
    const char *rest = buffer_text(&profile->text);
    char *end;

    for (const char *at; (at = strstr(rest, opening)) != NULL; rest = end + strlen("\")")) {
        const size_t number = strtoul(at + strlen(opening), &end, 10);

        if (profile->parameters.at == NULL || 2 * number + 1 >= profile->parameters.count)
            abort();
        buffer_printf(text, "%.*s\"%s\"", (int)(at - rest), rest,
                      profile->parameters.at[2 * number + 1]);
    }
    buffer_add_text(text, rest);
}

static void compare_with_golden(const struct world *world, const char *name)
{
    const char *source = getenv("srcdir");
    AUTO_BUFFER struct buffer path = {0}, text = {0}, golden = {0};
    struct fault fault;
    struct made made;

    assert_true(make(&made, world));
    spell_out(&made.profile, &text);
    unmake(&made);
    buffer_printf(&path, "%s/tests/seatbelt/golden/%s.sb", source != NULL ? source : ".", name);
    if ((getenv("POSTERN_TEST_GOLDEN") != NULL &&
         !storage_replace(buffer_text(&path), buffer_slice(&text), 0644, &fault)) ||
        !storage_read(buffer_text(&path), GOLDEN_MAX, &golden, &fault))
        fail_msg("%s", fault.text);
    assert_string_equal(buffer_text(&text), buffer_text(&golden));
}

TEST(the_profiles_are_the_golden_ones)
{
    static struct world world;

    make_plain_world(&world);
    compare_with_golden(&world, "workspace");

    world.manifest.draft = DRAFT;
    world.policy.sandbox.mode = MODE_STRICT;
    world.policy.network.tier = TIER_NONE;
    compare_with_golden(&world, "strict-draft");

    make_plain_world(&world);
    add_socket_and_service(&world);
    add_fact(&world, "/usr/bin/sudo", REASON_BLOCKED, S_IFREG);
    add_fact(&world, HOME "/.config/postern", REASON_POLICY, 0);
    world.policy.sandbox.mode = MODE_NETWORK;
    world.policy.network.tier = TIER_OPEN;
    compare_with_golden(&world, "network-open");
}

static enum answer answer_of(const char *rules, struct question question)
{
    AUTO_BUFFER struct buffer text = {0};
    char *const none[] = {NULL};
    struct fault fault;

    buffer_printf(&text, "(version 1) (deny default) %s", rules);

    struct evaluator *evaluator = evaluator_new(buffer_text(&text), none, &fault);
    assert_non_null(evaluator);

    const enum answer answer = evaluator_ask(evaluator, question);
    evaluator_free(evaluator);
    return answer;
}

/* Each of these is a mistake that another sandbox has made, and measured on a Mac. */
TEST(the_evaluator_knows_the_reported_traps)
{
    const struct question read = AT("file-read-data", "/a/b", );

    assert_int_equal(answer_of("(allow file-read* (subpath \"/a\")) (deny file-read*)", read),
                     ANSWER_ALLOW);
    assert_int_equal(
        answer_of("(deny file-read* (literal \"/a/b\")) (allow file-read* (subpath \"/a\"))", read),
        ANSWER_ALLOW);
    assert_int_equal(
        answer_of("(allow file-read-data (subpath \"/\")) (deny file-read* (literal \"/a/b\"))",
                  read),
        ANSWER_UNCLEAR);
    assert_int_equal(answer_of("(allow file-read* (subpath \"/a/b/c\") (literal \"/a\"))", read),
                     ANSWER_DENY);
    assert_int_equal(answer_of("", (struct question)AT("file-link", "/a", )), ANSWER_ALLOW);
    assert_int_equal(answer_of("(allow network-outbound (local ip \"localhost:*\"))",
                               (struct question)TCP("network-outbound", 443, .is_elsewhere = true)),
                     ANSWER_ALLOW);
}

TEST(the_evaluator_refuses_what_macos_would)
{
    static const char *const texts[] = {
        "(deny default)",
        "(version 1) (allow file-raed*)",
        "(version 1) (allow file-read* (subpaht \"/\"))",
        "(version 1) (allow file-read* (subpath (param \"P0\")))",
        "(version 1) (allow file-read* (subpath \"/a/\"))",
        "(version 1) (allow file-read* (subpath \"/a\")",
        "(version 1) (allow file-read*))",
    };
    char *const none[] = {NULL};
    struct fault fault;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_null(evaluator_new(texts[i], none, &fault));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_profile_agrees_with_the_view),
        cmocka_unit_test(a_draft_gets_the_rules_of_the_workspace_which_is_closed),
        cmocka_unit_test(no_folder_above_a_guard_can_be_renamed),
        cmocka_unit_test(files_beside_a_guard_can_be_made_and_removed),
        cmocka_unit_test(realpath_works_for_what_is_shown_and_for_no_file_in_a_hidden_folder),
        cmocka_unit_test(the_run_has_its_own_folders_and_no_other_runs),
        cmocka_unit_test(a_path_is_never_part_of_the_text),
        cmocka_unit_test(all_but_files_is_denied_unless_the_tier_opens_it),
        cmocka_unit_test(the_profiles_are_the_golden_ones),
        cmocka_unit_test(the_evaluator_knows_the_reported_traps),
        cmocka_unit_test(the_evaluator_refuses_what_macos_would),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
