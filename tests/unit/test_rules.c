#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

#include "tests/unit/policy_fixture.h"

static struct policy *load(const char *lines)
{
    AUTO_BUFFER struct buffer text = {0};
    struct fault fault;

    buffer_printf(&text, "[network]\n%s", lines);

    struct policy *policy = fixture_load((struct layer_texts){.user = text.at}, &fault);
    if (policy == NULL)
        fail_msg("%s", fault.text);
    return policy;
}

static struct target target_of(const char *text)
{
    struct target target;

    if (!target_parse(&target, slice_of(text), PORT_HTTPS))
        fail_msg("%s is malformed", text);
    return target;
}

static struct address address_of(const char *text)
{
    struct address address;

    assert_true(address_parse(&address, slice_of(text)));
    return address;
}

static const char *word_for(struct verdict verdict)
{
    static const char *const outcomes[] = {NULL, "ask", "learn", "allow"};
    static const char *const reasons[] = {"unlisted", "denied", "port",
                                          "address",  "sni",    "request"};

    return verdict.outcome == OUTCOME_REFUSE ? reasons[verdict.reason] : outcomes[verdict.outcome];
}

TEST(a_target_has_one_form_or_is_malformed)
{
    static const char *const good[][2] = {{"BAD.test.", "bad.test:443"},
                                          {"[::FFFF:203.0.113.7]:80", "203.0.113.7:80"},
                                          {"[2001:DB8:0::7]", "[2001:db8::7]:443"}};
    static const char *const bad[] = {
        "",          ".",          "a..test",      "a.test..",      "[bad.test]", "a.test@b.test",
        "0x7f.1",    "2130706433", "127.1",        "010.0.0.1",     "a.test:0",   "a.test:65536",
        "a.test:+1", "::1",        "[fe80::1%lo]", "[203.0.113.7]", "[::1]x",     "-a.test",
        "a b.test",  "a.test/x",   "a%2etest"};
    char text[TARGET_TEXT_SIZE];
    struct target target;

    for (size_t i = 0; i < COUNT_OF(good); i++) {
        target = target_of(good[i][0]);
        assert_string_equal(target_format(&target, text), good[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (target_parse(&target, slice_of(bad[i]), PORT_HTTPS))
            fail_msg("%s was taken", bad[i]);
    assert_false(target_from_host(&target, (struct slice){"a.test\0.b.test", 14}, 1));
}

TEST(names_and_labels_are_bounded)
{
    char name[254];
    struct target target;

    memset(name, 'a', sizeof(name));
    assert_true(target_from_host(&target, (struct slice){name, 63}, 1));
    assert_false(target_from_host(&target, (struct slice){name, 64}, 1));
    name[63] = name[127] = name[191] = '.';
    assert_true(target_from_host(&target, (struct slice){name, 253}, 1));
    assert_false(target_from_host(&target, (struct slice){name, 254}, 1));
}

TEST(special_addresses_are_known_in_any_wrapping)
{
    static const struct {
        enum address_class class;
        const char *addresses[9];
    } cases[] = {
        {ADDRESS_PUBLIC,
         {"203.0.113.7", "192.0.2.1", "198.51.100.1", "2001:db8::7", "172.32.0.0",
          "64:ff9b::203.0.113.7", "2002:cb00:7107::"}},
        {ADDRESS_PRIVATE,
         {"10.0.0.1", "172.31.255.255", "100.64.0.1", "fd12::1", "::ffff:192.168.0.1",
          "64:ff9b::10.0.0.1", "2002:a00:1::"}},
        {ADDRESS_LOOPBACK,
         {"127.9.9.9", "::1", "::127.0.0.1", "::ffff:0:127.0.0.1", "2001:db8::5efe:127.0.0.1",
          "2001::80ff:fffe"}},
        {ADDRESS_LINK_LOCAL, {"169.254.1.1", "fe80::1"}},
        {ADDRESS_MULTICAST, {"224.0.0.251", "ff02::1"}},
        {ADDRESS_METADATA,
         {"169.254.169.254", "100.100.100.200", "168.63.129.16", "fd00:ec2::254",
          "64:ff9b::169.254.169.254", "2002:a9fe:a9fe::"}},
        {ADDRESS_RESERVED,
         {"0.0.0.0", "::", "255.255.255.255", "100::1", "64:ff9b:1::203.0.113.7"}},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (const char *const *each = cases[i].addresses; *each != NULL; each++) {
            const struct address address = address_of(*each);
            if (address_classify(&address) != cases[i].class)
                fail_msg("%s has class %d", *each, address_classify(&address));
        }
    }
}

TEST(requests_get_the_verdict_of_their_rules)
{
    static const char *const cases[][3] = {
        {"allow = .allowed.test", "notallowed.test", "unlisted"},
        {"allow = .allowed.test", "allowed.test.evil.test", "unlisted"},
        {"allow = b\xc3\x9c"
         "cher.test",
         "xn--bcher-kva.test", "allow"},
        {"allow = https://a.test/", "a.test:80", "port"},
        {"allow = *", "203.0.113.7", "allow"},
        {"allow = *", "10.0.0.1", "address"},
        {"allow = *:*", "localhost:22", "address"},
        {"allow = 0.0.0.0/0", "10.0.0.1", "address"},
        {"allow = [::]/0", "203.0.113.7", "unlisted"},
        {"allow = 10.1.0.0/16", "10.1.2.3", "allow"},
        {"allow = 169.254.0.0/16", "169.254.169.254", "address"},
        {"allow = 169.254.169.254", "169.254.169.254", "allow"},
        {"allow = localhost:11434", "[::1]:11434", "allow"},
        {"allow = localhost:11434", "localhost:22", "port"},
        {"allow = localhost:11434", "127.0.0.2:11434", "address"},
        {"allow = *\ndeny = 203.0.113.0/24", "[64:ff9b::203.0.113.7]", "denied"},
        {"allow = a.test\ntier = None", "a.test", "denied"},
        {"unlisted = ask", "a.test", "ask"},
        {"unlisted = allow", "a.test:22", "learn"},
        {"unlisted = allow\ndeny = a.test", "a.test", "denied"},
        {"unlisted = allow", "127.0.0.1", "address"},
        {"unlisted = allow\nlocked = true", "a.test", "unlisted"},
        {"unlisted = allow\n[approval]\ndisable_yolo = true", "a.test", "unlisted"},
        {"[client ci]\nallow = a.test", "a.test", "unlisted"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_POLICY struct policy *policy = load(cases[i][0]);
        const struct target target = target_of(cases[i][1]);
        const char *word = word_for(rules_judge(policy->network.rules, NULL, &target));
        if (strcmp(word, cases[i][2]) != 0)
            fail_msg("%s under \"%s\": %s", cases[i][1], cases[i][0], word);
    }
}

TEST(a_name_leads_only_to_an_address_that_passes)
{
    static const struct {
        const char *rules, *address;
        bool is_own;
        const char *verdict;
    } cases[] = {
        {"allow = a.test", "203.0.113.7", false, "allow"},
        {"allow = a.test", "203.0.113.7", true, "address"},
        {"allow = a.test 203.0.113.7", "203.0.113.7", true, "allow"},
        {"allow = a.test *", "10.0.0.1", false, "address"},
        {"allow = a.test\nallow_private = b.test a.test:22", "10.0.0.1", false, "address"},
        {"allow_private = a.test", "10.0.0.1", false, "allow"},
        {"allow_private = a.test 10.0.0.0/8", "10.0.0.1", true, "address"},
        {"allow_private = a.test", "127.0.0.1", false, "address"},
        {"allow_private = *", "100.100.100.200", false, "address"},
        {"allow = a.test localhost", "127.0.0.1", false, "address"},
        {"allow = a.test 127.0.0.1", "127.0.0.1", false, "allow"},
        {"allow = a.test\ndeny = 203.0.113.7", "2002:cb00:7107::1", false, "denied"},
    };
    const struct target target = target_of("a.test");

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_POLICY struct policy *policy = load(cases[i].rules);
        const struct address address = address_of(cases[i].address);
        const char *word = word_for(
            rules_judge_address(policy->network.rules, NULL, &target, &address, cases[i].is_own));
        if (strcmp(word, cases[i].verdict) != 0)
            fail_msg("%s under \"%s\": %s", cases[i].address, cases[i].rules, word);
    }
}

TEST(clients_secrets_and_ports_have_their_own_rules)
{
    AUTO_POLICY struct policy *policy = load(
        "allow = a.test a.test:81-128 localhost:3000 127.0.0.1:3001\n[client ci]\n"
        "allow = b.test\ndeny = a.test\n[secret A]\nhosts = a.test\n[secret B]\nhosts = b.test");
    const struct rules *rules = policy->network.rules;
    const struct target a = target_of("a.test");
    const struct target b = target_of("b.test");
    const struct target ssh = target_of("a.test:22");
    struct port_range ports[2];

    assert_string_equal(word_for(rules_judge(rules, "ci", &b)), "allow");
    assert_string_equal(word_for(rules_judge(rules, "ci", &a)), "denied");
    assert_string_equal(word_for(rules_judge(rules, "other", &b)), "unlisted");
    assert_true(rules_secret_applies(rules, "A", &a) && rules_inspect(rules, &a));
    assert_false(rules_secret_applies(rules, "B", &a) || rules_inspect(rules, &ssh));
    assert_int_equal(rules_ports(rules, false, ports, 1), 2);
    assert_true(ports[0].first == 80 && ports[0].last == 128);
    assert_int_equal(rules_ports(rules, true, ports, 2), 1);
    assert_true(ports[0].first == 3000 && ports[0].last == 3001);
}

TEST(no_reading_of_a_path_slips_past_request_rules)
{
    static const char *const allowed[] = {"/repos/acme",        "/repos/acme/a/b?x=/../",
                                          "/repos/acme/a%2Fb",  "/repos/%61cme/",
                                          "/users/ada/keys",    "/pkg/a.tgz",
                                          "/repos/acme/100%25", "/repos/acme/%e2%80%94"};
    static const char *const refused[] = {"/repos/evil",
                                          "/repos/acme2",
                                          "/repos/acme/../evil",
                                          "/repos/acme/%2e%2E/evil",
                                          "/repos/acme/..%2fevil",
                                          "/repos/acme/..;/evil",
                                          "/repos/acme/..\\evil",
                                          "/repos/acme/%252e%252e/evil",
                                          "/repos/acme/%c0%ae%c0%ae/evil",
                                          "/repos/acme/%e0%80%ae%e0%80%ae/evil",
                                          "/repos/acme/..%f0%80%80%afevil",
                                          "/repos%2facme/a",
                                          "/repos/acme/a%00",
                                          "/repos/acme/%zz",
                                          "/users/a%2Fb/keys",
                                          "/users//keys",
                                          "/repos/acme/a/hooks",
                                          "/repos/acme/a/HOOKS/",
                                          "/repos/acme//a/hooks",
                                          "/repos/acme/a%2fhooks",
                                          "/repos/acme/a/hooks;x",
                                          "/repos/acme/a/hooks#",
                                          "/repos/acme/a/%68ooks",
                                          "/pkg/a/b.tgz",
                                          "*"};
    AUTO_POLICY struct policy *policy =
        load("[inspect a.test]\nallow = GET, HEAD /repos/acme/** /users/*/keys\n  get /pkg/*.tgz\n"
             "deny = * /repos/*/*/hooks");
    const struct rules *rules = policy->network.rules;
    const struct target target = target_of("a.test:8080");
    const struct slice get = slice_of("GET");

    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        if (rules_judge_request(rules, &target, get, slice_of(allowed[i])).outcome != OUTCOME_ALLOW)
            fail_msg("%s was refused", allowed[i]);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (rules_judge_request(rules, &target, get, slice_of(refused[i])).outcome !=
            OUTCOME_REFUSE)
            fail_msg("%s was allowed", refused[i]);
    assert_true(rules_judge_request(rules, &target, get, slice_of("/a/../b")).unclear_path);
    assert_false(rules_judge_request(rules, &target, get, slice_of("/b")).unclear_path);
    assert_string_equal(
        rules_judge_request(rules, &target, slice_of("POST"), slice_of(allowed[0])).rule,
        "[inspect a.test]");
}

TEST(a_denied_method_is_denied_in_any_case)
{
    AUTO_POLICY struct policy *policy = load("[inspect a.test]\ndeny = DELETE /**");
    const struct rules *rules = policy->network.rules;
    const struct target target = target_of("a.test");
    const struct slice path = slice_of("/a");

    assert_string_equal(word_for(rules_judge_request(rules, &target, slice_of("GET"), path)),
                        "allow");
    assert_string_equal(word_for(rules_judge_request(rules, &target, slice_of("delete"), path)),
                        "request");
}

TEST(loopback_never_goes_to_an_upstream)
{
    static const char *const direct[] = {"localhost", "127.0.0.2", "[::1]", "x.corp.test"};
    AUTO_POLICY struct policy *policy = load("upstream_bypass = .corp.test");
    struct target target = target_of("a.test");

    assert_false(rules_bypass_upstream(policy->network.rules, &target));
    for (size_t i = 0; i < COUNT_OF(direct); i++) {
        target = target_of(direct[i]);
        assert_true(rules_bypass_upstream(policy->network.rules, &target));
    }
}

TEST(a_rule_that_points_past_its_pool_is_not_imported)
{
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_POLICY struct policy *policy = load("allow = a.test");
    struct rules *rules = policy->network.rules;
    struct fault fault;

    rules->at[0].text = (uint32_t)rules->pool.length;
    rules_export(rules, &bytes);
    assert_null(rules_import(buffer_slice(&bytes), &fault));
}

/* A rule as the naive matcher sees it: a name with a prefix, or a range of 203.0.113.0/24. */
struct naive {
    const char *prefix;
    char name[32];
    unsigned first, size; /* of a range; `size` is 0 for a name */
    unsigned low, high;   /* ports; 0 for none */
    bool denies;
};

static void make_name(uint64_t *seed, char name[32])
{
    static const char *const labels[] = {"", "", "a.", "b.", "ab."};
    const char *first = FIXTURE_PICK(seed, labels);
    const char *second = FIXTURE_PICK(seed, labels);

    (void)snprintf(name, 32, "%s%s%s", first, second,
                   fixture_random(seed, 2) ? "a.test" : "b.test");
}

static void make_rule(uint64_t *seed, struct naive *rule, struct buffer *text)
{
    static const char *const prefixes[] = {"", "*.", "."};
    static const unsigned ports[][2] = {{0, 0}, {0, 0}, {22, 22}, {80, 442}, {1, 65535}};
    const unsigned *range = FIXTURE_PICK(seed, ports);
    const unsigned bits = fixture_random(seed, 9);

    *rule =
        (struct naive){.low = range[0], .high = range[1], .denies = fixture_random(seed, 4) == 0};
    buffer_add_text(text, rule->denies ? "deny = " : "allow = ");
    if (fixture_random(seed, 3) == 0) {
        rule->size = 1U << bits;
        rule->first = fixture_random(seed, 256) / rule->size * rule->size;
        buffer_printf(text, "203.0.113.%u/%u", rule->first, 32 - bits);
    } else {
        rule->prefix = FIXTURE_PICK(seed, prefixes);
        make_name(seed, rule->name);
        buffer_printf(text, "%s%s", rule->prefix, rule->name);
    }
    if (rule->low != 0)
        buffer_printf(text, ":%u-%u", rule->low, rule->high);
    buffer_add_byte(text, '\n');
}

static bool naive_covers_host(const struct naive *rule, const struct target *target)
{
    const size_t length = strlen(target->host);
    const size_t suffix = strlen(rule->name);

    if (target->is_address || rule->size > 0)
        return target->is_address && target->address.bytes[15] - rule->first < rule->size;
    if (strcmp(target->host, rule->name) == 0)
        return rule->prefix[0] != '*';
    return rule->prefix[0] != '\0' && length > suffix && target->host[length - suffix - 1] == '.' &&
           strcmp(target->host + length - suffix, rule->name) == 0;
}

static const char *naive_judge(const struct naive *rules, size_t count, const struct target *target)
{
    const unsigned port = target->port;
    bool allowed = false;
    bool other_port = false;

    for (const struct naive *rule = rules; rule < rules + count; rule++) {
        const bool covers_port = rule->low != 0 ? port >= rule->low && port <= rule->high
                                                : rule->denies || port == 80 || port == 443;
        if (!naive_covers_host(rule, target))
            continue;
        if (rule->denies && covers_port)
            return "denied";
        allowed |= !rule->denies && covers_port;
        other_port |= !rule->denies;
    }
    if (allowed)
        return "allow";
    return other_port ? "port" : "unlisted";
}

static struct target make_target(uint64_t *seed)
{
    static const uint16_t ports[] = {21, 22, 80, 442, 443, 65535};
    char host[32];

    make_name(seed, host);
    if (fixture_random(seed, 3) == 0)
        (void)snprintf(host, sizeof(host), "203.0.113.%u", fixture_random(seed, 256));

    struct target target = target_of(host);
    target.port = FIXTURE_PICK(seed, ports);
    return target;
}

TEST(the_table_and_its_export_agree_with_a_naive_matcher)
{
    for (uint64_t round = 0; round < 500; round++) {
        AUTO_BUFFER struct buffer text = {0};
        AUTO_BUFFER struct buffer bytes = {0};
        struct naive naive[24];
        struct fault fault;
        uint64_t seed = round;
        const size_t count = 1 + fixture_random(&seed, COUNT_OF(naive));

        for (size_t i = 0; i < count; i++)
            make_rule(&seed, &naive[i], &text);

        AUTO_POLICY struct policy *policy = load(text.at);
        rules_export(policy->network.rules, &bytes);
        assert_null(rules_import((struct slice){bytes.at, bytes.length - 1}, &fault));

        struct rules *copy = rules_import(buffer_slice(&bytes), &fault);
        assert_non_null(copy);
        for (size_t i = 0; i < 100; i++) {
            const struct target target = make_target(&seed);
            const char *word =
                word_for(rules_judge(i % 2 ? copy : policy->network.rules, NULL, &target));
            if (strcmp(word, naive_judge(naive, count, &target)) != 0)
                fail_msg("%s:%u is %s under:\n%s", target.host, target.port, word, text.at);
        }
        rules_free(copy);
    }
}

TEST(a_hundred_thousand_rules_leave_every_bucket_short)
{
    AUTO_BUFFER struct buffer text = {0};

    for (unsigned i = 0; i < 100000; i++)
        buffer_printf(&text, "allow = host%u.test\n", i);

    AUTO_POLICY struct policy *policy = load(text.at);
    const struct rules *rules = policy->network.rules;
    const struct target target = target_of("host99999.test");
    assert_int_equal(rules_judge(rules, NULL, &target).line, 100001);
    for (size_t i = 0; i <= rules->bucket_mask; i++) {
        size_t length = 0;
        for (uint32_t next = rules->buckets[i]; next != 0; next = rules->at[next - 1].next)
            length++;
        assert_in_range(length, 0, 12);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_target_has_one_form_or_is_malformed),
        cmocka_unit_test(names_and_labels_are_bounded),
        cmocka_unit_test(special_addresses_are_known_in_any_wrapping),
        cmocka_unit_test(requests_get_the_verdict_of_their_rules),
        cmocka_unit_test(a_name_leads_only_to_an_address_that_passes),
        cmocka_unit_test(clients_secrets_and_ports_have_their_own_rules),
        cmocka_unit_test(no_reading_of_a_path_slips_past_request_rules),
        cmocka_unit_test(a_denied_method_is_denied_in_any_case),
        cmocka_unit_test(loopback_never_goes_to_an_upstream),
        cmocka_unit_test(a_rule_that_points_past_its_pool_is_not_imported),
        cmocka_unit_test(the_table_and_its_export_agree_with_a_naive_matcher),
        cmocka_unit_test(a_hundred_thousand_rules_leave_every_bucket_short),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
