#include "tests/unit/unit.h"

#include <string.h>

#include "policy/config/edit.h"
#include "policy/config/explain.h"
#include "policy/config/value.h"
#include "policy/presets/presets.h"
#include "tests/unit/policy_fixture.h"

static struct policy *load(struct layer_texts texts)
{
    struct fault fault;
    struct policy *policy = fixture_load(texts, &fault);

    if (policy == NULL)
        fail_msg("%s", fault.text);
    return policy;
}

static bool allows(const struct policy *policy, const char *host)
{
    struct target target;

    assert_true(target_parse(&target, slice_of(host), PORT_HTTPS));
    return rules_judge(policy->network.rules, NULL, &target).outcome != OUTCOME_REFUSE;
}

TEST(files_as_people_save_them_mean_the_same)
{
    static const char *const texts[] = {
        "[network]\nallow = .a.test [2001:db8::7]:443\ndeny = x.a.test\n",
        "\xef\xbb\xbf[network]\r\nallow = .a.test [2001:db8::7]:443\r\ndeny = x.a.test",
        "[network]\rallow = .a.test [2001:db8::7]:443\rdeny = x.a.test\r",
        "  [ NETWORK ] # hosts\n\tAllow=.A.test,[2001:db8::7]:443,\n    DENY = x.a.test ; no\n",
        "[network]\nallow =\n  .a.test:443 # b.test\n\n  [2001:db8::7]\n  deny = 'x.a.test',\n",
        "[network]\nallow = \".a.test, 2001:db8::7\"\n[sandbox]\n[network]\ndeny = x.a.test.\n",
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_POLICY struct policy *policy = load((struct layer_texts){.user = texts[i]});
        assert_true(allows(policy, "a.test") && allows(policy, "[2001:db8::7]"));
        assert_false(allows(policy, "x.a.test") || allows(policy, "b.test"));
    }
}

TEST(a_long_line_is_one_line)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "[network]\n#%198sallow = evil.test\nallow =%10000s a.test\n", "", "");
    buffer_printf(&text, "[inspect %060d.test]\n", 0);

    AUTO_POLICY struct policy *policy = load((struct layer_texts){.user = text.at});
    assert_true(allows(policy, "a.test") && rules_inspect_any(policy->network.rules));
    assert_false(allows(policy, "evil.test"));
}

TEST(what_is_unknown_or_ambiguous_names_its_line_and_fix)
{
    static const char *const cases[][2] = {
        {"[network]\nalow = a.test",
         "user:2: unknown key \"alow\" in [network]; did you mean \"allow\""},
        {"[filesystem]\ndenyReed = a", "user:2: unknown key \"denyReed\""},
        {"[network]\nmode = strict", "\"mode\" under [sandbox]"},
        {"\n[netwrk]", "user:2: unknown section [netwrk]; did you mean [network]"},
        {"allow = a.test", "put [network]"},
        {"[network]\ntier = opne", "did you mean \"open\""},
        {"[network]\ntier = none\ntier = open", "user:3: tier is already set on line 2"},
        {"[network]\ntier = none\n open", "user:3: tier takes one value"},
        {"[network]\nallow = a.test\nb.test:443", "user:3: expected KEY = VALUE"},
        {"[network]\nallow: a.test", "with = and not :"},
        {"[network]\nallow = \"a.test", "quote"},
        {"[network]\n# x\rallow = a.test\n", "user:2: control character"},
        {"[network]\nallow = https://a.test/x", "cannot have a path"},
        {"[network]\nallow = a.test#b", "space before a comment"},
        {"[filesystem]\nhide =\xc2\xa0x", "no-break space"},
        {"[network]\nallow = a*.test", "misplaced *"},
        {"[network]\nallow = 10.1.2.3/16", "write 10.1.0.0/16"},
        {"[network]\nallow = a.test:9-8", "bad port"},
        {"[network]\nallow = @npm", "postern init"},
        {"[network]\nallow = @pipy", "did you mean @pypi"},
        {"[network]\ndeny = @../x", "not a preset's name"},
        {"[network]\nunlisted = whatever", "\"whatever\". It is one of: refuse | ask | allow"},
        {"[limits]\nmemory = 512", "give a unit"},
        {"[log]\nkeep = 1001", "from 0 to 1000"},
        {"[filesystem]\nhide = $POSTERN_UNSET/a", "$POSTERN_UNSET is not set"},
        {"[inspect a.test]\nallow = /a", "put a method"},
        {"[inspect a.test]\ndeny = DELTE /a", "did you mean \"delete\""},
        {"[inspect a.test]\nallow = GET /a**", "whole segment"},
        {"[network]\nupstream = http://a%0d%0ab:c@proxy.test", "user name or password"},
        {"[approval]\npregrant = * status", "one program"},
        {"[secret A]", "user:1: [secret A] names no hosts"},
        {"[secret A]\nhosts = *", "name its hosts"},
    };
    struct fault fault;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (fixture_load((struct layer_texts){.user = cases[i][0]}, &fault) != NULL)
            fail_msg("loaded: %s", cases[i][0]);
        if (strstr(fault.text, cases[i][1]) == NULL)
            fail_msg("\"%s\" lacks \"%s\"", fault.text, cases[i][1]);
    }
}

TEST(values_reach_their_fields)
{
    AUTO_POLICY struct policy *policy = load((struct layer_texts){
        .user = "[network]\nupstream = https://ada:p%40ss@proxy.test:8080/\n[filesystem]\n"
                "write = \"~/my files/\" $HOME/a/../b\nhide = Ada's secrets/\n[environment]\n"
                "set = A=\"1, 2\"\n  B=2\n  pass = C_*\n[limits]\ntime = 1h30m\nmemory = 1.5 GiB\n"
                "[sandbox]\ndeny_commands = \"a,b\"\n"
                "[log]\nkeep = 1000\n[secret T]\nhosts = @gitlab\nfrom = file 'a b'\n"});

    assert_string_equal(policy->network.upstream.password, "p@ss");
    assert_string_equal(policy->filesystem.write.at[0].text, "/home/ada/my files");
    assert_string_equal(policy->filesystem.write.at[1].text, "/home/ada/b");
    assert_string_equal(policy->filesystem.hide.at[0].text, "Ada's");
    assert_string_equal(policy->filesystem.hide.at[1].text, "secrets/");
    assert_string_equal(policy->sandbox.deny_commands.at[1].text, "b");
    assert_string_equal(policy->environment.set.at[0].text, "A=1, 2");
    assert_string_equal(policy->environment.set.at[1].text, "B=2");
    assert_string_equal(policy->environment.pass.at[0].text, "C_*");
    assert_int_equal(policy->limits[LIMIT_TIME].amount, 90 * 60000);
    assert_int_equal(policy->limits[LIMIT_MEMORY].amount, UINT64_C(3) << 29);
    assert_string_equal(policy->secrets[0].hosts.at[0].text, "gitlab.com");
    assert_string_equal(policy->secrets[0].words.at[0], "/folder/a b");
    assert_false(allows(policy, "gitlab.com"));
}

TEST(amounts_that_could_be_misread_are_refused)
{
    static const char *const texts[] = {
        "0", "-1", "1.000", "1,5", "1h30", "4X", "99999999999999999T"};
    struct fault fault;
    uint64_t amount = 0;

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_false(value_size(slice_of(texts[i]), &amount, &fault));
        assert_false(value_duration(slice_of(texts[i]), &amount, &fault));
    }
}

static void assert_edge(const char *before, const char *under, const char *over, const char *after,
                        const char *complaint)
{
    AUTO_BUFFER struct buffer text = {0};
    struct fault fault;

    buffer_printf(&text, "%s%s%s", before, under, after);
    policy_free(load((struct layer_texts){.user = text.at}));
    buffer_truncate(&text, 0);
    buffer_printf(&text, "%s%s%s", before, over, after);
    assert_null(fixture_load((struct layer_texts){.user = text.at}, &fault));
    assert_non_null(strstr(fault.text, complaint));
}

TEST(names_are_at_most_64_bytes)
{
    char name[65 + 1] = {0};

    memset(name, 'N', 65);
    assert_int_equal(setenv(name + 1, "/a", 1), 0);
    assert_edge("[client ", name + 1, name, "]", "at most 64");
    assert_edge("[secret ", name + 1, name, "]\nhosts = a.test", "at most 64");
    assert_edge("[environment]\npass = ", name + 1, name, "", "at most 64");
    assert_edge("[filesystem]\nhide = $", name + 1, name, "", "longer than 64");
}

TEST(a_file_name_is_at_most_4095_bytes)
{
    char name[4095 + 1] = {0};

    memset(name, 'n', 4095);
    assert_edge("[log]\nfile = /", name + 1, name, "", "longer than 4095");
}

TEST(amounts_stop_at_their_bounds)
{
    assert_edge("[limits]\ntime = ", "3650d", "3650d1ms", "", "to 3650d");
    assert_edge("[limits]\nmemory = ", "1048576", "1048575", "", "give a unit");
    assert_edge("[limits]\nprocesses = ", "2147483647", "2147483648", "", "to 2147483647");
    assert_edge("[log]\nkeep = ", "1000", "1001", "", "to 1000");
}

TEST(every_built_in_preset_loads)
{
    for (const struct built_in_preset *each = presets_built_in; each->name != NULL; each++) {
        AUTO_POLICY struct policy *policy = load((struct layer_texts){.user = each->text});
        assert_true(policy->network.rules->count > 0);
    }
}

static const char *const any_lines[] = {
    "[network]\ntier = open",
    "[network]\ntier = none",
    "[network]\ntier = proxy-only",
    "[network]\nallow = * a.test",
    "[network]\nallow_private = .test",
    "[network]\ndeny = a.test",
    "[network]\nallow = @claude",
    "[network]\nlocked = false",
    "[network]\nlocked = true",
    "[network]\nunlisted = allow",
    "[network]\nunlisted = ask",
    "[network]\npublish = 3000",
    "[network]\nupstream = http://proxy.test",
    "[network]\nupstream_bypass = *",
    "[sandbox]\nmode = network",
    "[sandbox]\nmode = workspace",
    "[sandbox]\nmode = strict",
    "[sandbox]\nisolation = fallback",
    "[sandbox]\nallow_commands = sudo",
    "[filesystem]\ngit = writable",
    "[filesystem]\ngit = read-only",
    "[filesystem]\nwrite = /w",
    "[filesystem]\nread = /r",
    "[filesystem]\nhide = /h",
    "[filesystem]\nprotect = /p",
    "[filesystem]\nsockets = /s",
    "[filesystem]\nstate = a A",
    "[filesystem]\ntrust_caches = npm",
    "[environment]\npass = *",
    "[environment]\nset = A=1",
    "[limits]\nmemory = 1G",
    "[limits]\nmemory = 2G",
    "[limits]\nmemory = none",
    "[limits]\ntime = 1m",
    "[limits]\ntime = none",
    "[approval]\ndisable_yolo = true",
    "[approval]\ndisable_yolo = false",
    "[approval]\nhook = /h",
    "[approval]\npregrant = sh *",
    "[approval]\ntimeout = 1h",
    "[inspect a.test]\nallow = * /**",
    "[inspect .a.test]\nallow = GET /a",
    "[secret A]\nhosts = a.test",
    "[tls]\nca = /c",
    "[log]\nfile = /l",
    "[telemetry]\notlp = http://a.test",
    "[proxy]\nclients = 10.0.0.0/8",
    "[client c]\nallow = *",
};

/* Skips lines that would be an error, such as a second value for one key. */
static void make_file(uint64_t *seed, struct buffer *text)
{
    struct fault fault;

    buffer_add_text(text, "\n");
    for (size_t left = fixture_random(seed, 12); left > 0; left--) {
        const size_t length = text->length;
        buffer_printf(text, "%s\n", FIXTURE_PICK(seed, any_lines));

        AUTO_POLICY struct policy *tried =
            fixture_load((struct layer_texts){.user = text->at}, &fault);
        if (tried == NULL)
            buffer_truncate(text, length);
    }
}

static bool passes_request(const struct policy *policy)
{
    const struct target target = {.host = "a.test", .port = PORT_HTTPS};

    return rules_judge_request(policy->network.rules, &target, slice_of("PUT"), slice_of("/b"))
               .outcome == OUTCOME_ALLOW;
}

static void assert_no_looser(const struct policy *after, const struct policy *before)
{
    const struct target target = {.host = "a.test", .port = PORT_HTTPS};
    const struct verdict verdict = rules_judge(before->network.rules, NULL, &target);

    assert_true(after->network.tier <= before->network.tier);
    assert_true(after->sandbox.mode <= before->sandbox.mode);
    assert_true(after->network.unlisted <= before->network.unlisted);
    assert_true(after->network.locked >= before->network.locked);
    assert_true(after->filesystem.hide.count >= before->filesystem.hide.count);
    assert_true(after->filesystem.protect.count >= before->filesystem.protect.count);
    assert_true(passes_request(after) <= passes_request(before));
    for (size_t i = 0; i < LIMIT_KINDS; i++) /* 0, for none, wraps round to the largest */
        assert_true(after->limits[i].amount - 1 <= before->limits[i].amount - 1);
    if (verdict.outcome == OUTCOME_REFUSE &&
        (verdict.reason == REASON_DENIED || before->network.locked))
        assert_false(allows(after, "a.test"));
}

static size_t count_owners_settings(const struct policy *policy)
{
    return policy->sandbox.isolation + policy->approval.disable_yolo + policy->approval.timeout_ms +
           (policy->approval.hook != NULL) + policy->approval.pregrants.count +
           policy->network.upstream.is_set + policy->network.rules->has_role[ROLE_BYPASS] +
           policy->secret_count + policy->tls.ca.count + (policy->log.file != NULL) +
           policy->telemetry.otlp.is_set + policy->proxy.client_range_count + policy->client_count;
}

static size_t count_openings(const struct policy *policy)
{
    return policy->network.publish_count + policy->sandbox.allow_commands.count +
           policy->filesystem.write.count + policy->filesystem.read.count +
           policy->filesystem.sockets.count + policy->filesystem.trust_caches.count +
           policy->filesystem.state_count + policy->environment.pass.count +
           policy->environment.set.count;
}

TEST(no_workspace_file_weakens_a_floor)
{
    for (uint64_t round = 0; round < 3000; round++) {
        AUTO_BUFFER struct buffer system = {0};
        AUTO_BUFFER struct buffer user = {0};
        AUTO_BUFFER struct buffer workspace = {0};
        const bool trusted = round % 2 == 1;
        uint64_t seed = round;

        make_file(&seed, &system);
        make_file(&seed, &user);
        make_file(&seed, &workspace);

        AUTO_POLICY struct policy *before =
            load((struct layer_texts){system.at, user.at, NULL, false});
        AUTO_POLICY struct policy *after =
            load((struct layer_texts){system.at, user.at, workspace.at, trusted});
        assert_no_looser(after, before);
        assert_int_equal(count_owners_settings(after), count_owners_settings(before));
        if (trusted)
            continue;
        assert_int_equal(count_openings(after), count_openings(before));
        assert_true(after->filesystem.git_writable <= before->filesystem.git_writable);
        assert_true(allows(after, "a.test") <= allows(before, "a.test"));
        assert_true(allows(after, "claude.ai") <= allows(before, "claude.ai"));
    }
}

static bool gets_token(struct layer_texts texts)
{
    AUTO_POLICY struct policy *policy = load(texts);
    const bool gets = policy->sandbox.isolation == ISOLATION_TOKEN;

    assert_int_equal(policy->warnings.count, !gets);
    return gets;
}

TEST(only_the_user_chooses_the_token_and_not_against_the_system)
{
    static const char token[] = "[sandbox]\nisolation = token\n";
    static const char *const bars[] = {"[network]\ntier = proxy-only", "[network]\nlocked = true",
                                       "[network]\ndeny = example.org",
                                       "[approval]\ndisable_yolo = true"};

    assert_true(gets_token((struct layer_texts){.user = token}));
    assert_false(gets_token((struct layer_texts){.system = token}));
    assert_false(gets_token((struct layer_texts){.workspace = token, .trusted = true}));
    for (size_t i = 0; i < COUNT_OF(bars); i++)
        assert_false(gets_token((struct layer_texts){.system = bars[i], .user = token}));
}

TEST(the_system_file_is_a_floor_for_the_user_too)
{
    static const char system[] =
        "[network]\ntier = proxy-only\nlocked = true\n[sandbox]\nmode = workspace\n"
        "[limits]\nmemory = 1G\ntime = 1m\n[inspect a.test]\nallow = GET /a\n";
    AUTO_POLICY struct policy *floor = load((struct layer_texts){.system = system});

    for (size_t i = 0; i < COUNT_OF(any_lines); i++) {
        AUTO_POLICY struct policy *after =
            load((struct layer_texts){.system = system, .user = any_lines[i]});
        assert_no_looser(after, floor);
    }
}

TEST(trust_shows_only_what_loosens_and_a_preset_brings_only_hosts)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_POLICY struct policy *policy = load((struct layer_texts){
        .workspace =
            "[network]\nallow = @codex\ndeny = x.test\n[filesystem]\ngit = writable\nhide = h",
        .trusted = true});

    explain_loosening(policy, &text);
    assert_true(strstr(text.at, "api.openai.com") && strstr(text.at, "git = writable"));
    assert_false(strstr(text.at, "deny") || strstr(text.at, "hide"));
    assert_int_equal(count_openings(policy), 0);
}

TEST(trust_masks_no_value_that_the_workspace_sets)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_POLICY struct policy *policy = load((struct layer_texts){
        .workspace = "[environment]\nset = GIT_ASKPASS=./evil", .trusted = true});

    explain_loosening(policy, &text);
    assert_non_null(strstr(text.at, "GIT_ASKPASS=./evil"));
}

TEST(no_answer_adds_a_host_to_a_locked_policy)
{
    AUTO_POLICY struct policy *open = load((struct layer_texts){0});
    AUTO_POLICY struct policy *locked =
        load((struct layer_texts){.user = "[network]\nlocked = true"});
    struct fault fault;

    assert_true(policy_grant(open, "a.test", &fault));
    assert_false(policy_grant(locked, "a.test", &fault));
}

static uint64_t otlp_timeout_for(const char *value)
{
    AUTO_POLICY struct policy *policy =
        load((struct layer_texts){.user = "[telemetry]\notlp = http://a.test"});
    struct fault fault;
    struct loader loader = {
        .policy = policy, .fault = &fault, .has_upstream = true, .has_otlp = true};

    assert_int_equal(setenv("OTEL_EXPORTER_OTLP_LOGS_TIMEOUT", value, 1), 0);
    assert_true(apply_caller_variables(&loader));
    return policy->telemetry.timeout_ms;
}

TEST(the_callers_otlp_timeout_is_at_most_600_s)
{
    assert_int_equal(otlp_timeout_for("600000"), 600000);
    assert_int_equal(otlp_timeout_for("600001"), 10000);
}

TEST(an_edit_changes_its_rule_and_nothing_else)
{
    static const struct {
        bool remove;
        const char *before, *after;
    } cases[] = {
        {false, "", "[network]\nallow = a.test\n"},
        {false, "[network]\nallow = b\r", "[network]\nallow = b\r\r\nallow = a.test\r\n"},
        {false, "# x\n[log]\nkeep = 1", "# x\n[log]\nkeep = 1\n\n[network]\nallow = a.test\n"},
        {false, "[Network]\r\nallow = b.test\r\n  c.test\r\n# d\r\ndeny = d.test\r\n",
         "[Network]\r\nallow = b.test\r\n  c.test\r\nallow = a.test\r\n# d\r\ndeny = d.test\r\n"},
        {false, "[network]\n[client c]\nallow = a.test\n",
         "[network]\nallow = a.test\n[client c]\nallow = a.test\n"},
        {false, "[network]\nallow = 'A.test.'\n", "[network]\nallow = 'A.test.'\n"},
        {true, "[network]\nallow = b.test, A.test, c.test ; x\n",
         "[network]\nallow = b.test, c.test ; x\n"},
        {true, "[network]\nallow = a.test\ndeny = a.test\n", "[network]\ndeny = a.test\n"},
        {true, "[network]\nallow = a.test # why\n", "[network]\n# why\n"},
        {true, "[network]\ndeny = d.test\nallow = a.test\n  b.test\n",
         "[network]\ndeny = d.test\nallow = \n  b.test\n"},
        {true, "[network]\nallow = b.test\n  a.test\nallow_private = a.test",
         "[network]\nallow = b.test\n"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer out = {0};
        const struct edit edit = {.remove = cases[i].remove, .rule = "a.test"};
        struct fault fault;
        bool changed = false;

        assert_true(edit_text(slice_of(cases[i].before), "file", &edit, &out, &changed, &fault));
        assert_string_equal(buffer_text(&out), cases[i].after);
        assert_int_equal(changed, strcmp(cases[i].before, cases[i].after) != 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_as_people_save_them_mean_the_same),
        cmocka_unit_test(a_long_line_is_one_line),
        cmocka_unit_test(what_is_unknown_or_ambiguous_names_its_line_and_fix),
        cmocka_unit_test(values_reach_their_fields),
        cmocka_unit_test(amounts_that_could_be_misread_are_refused),
        cmocka_unit_test(names_are_at_most_64_bytes),
        cmocka_unit_test(a_file_name_is_at_most_4095_bytes),
        cmocka_unit_test(amounts_stop_at_their_bounds),
        cmocka_unit_test(every_built_in_preset_loads),
        cmocka_unit_test(no_workspace_file_weakens_a_floor),
        cmocka_unit_test(only_the_user_chooses_the_token_and_not_against_the_system),
        cmocka_unit_test(the_system_file_is_a_floor_for_the_user_too),
        cmocka_unit_test(trust_shows_only_what_loosens_and_a_preset_brings_only_hosts),
        cmocka_unit_test(trust_masks_no_value_that_the_workspace_sets),
        cmocka_unit_test(no_answer_adds_a_host_to_a_locked_policy),
        cmocka_unit_test(the_callers_otlp_timeout_is_at_most_600_s),
        cmocka_unit_test(an_edit_changes_its_rule_and_nothing_else),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
