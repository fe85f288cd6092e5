#include "proxy/clients/clients.h"
#include "proxy/clients/guesses.h"
#include "tests/unit/unit.h"

enum {
    DEFAULT_CAP = 4096
};

static struct identity identities[DEFAULT_CAP + 1];

static void load(struct clients *clients, const char *client_ca, uint32_t cap)
{
    struct policy policy = {.proxy = {.client_ca = client_ca, .max_client_connections = cap}};
    AUTO_BUFFER struct buffer bytes = {0};
    struct fault fault;

    assert_true(target_parse(&policy.proxy.listen, slice_of("127.0.0.1:3128"), 0));
    assert_true(clients_gather(&policy, &bytes, &fault));
    assert_false(clients_load(clients, (struct slice){bytes.at, bytes.length - 1}, &fault));
    assert_true(clients_load(clients, buffer_slice(&bytes), &fault));
}

static enum admission admit(struct clients *clients, size_t which, uint8_t host, const char *name)
{
    int64_t delay_ms = 0;

    identities[which].address =
        (struct address){{[10] = 0xff, [11] = 0xff, [12] = 127, [15] = host}};
    return clients_admit(clients, &identities[which],
                         &(struct credentials){.certificate_name = name}, &delay_ms);
}

static void finish(struct clients *clients)
{
    for (size_t i = 0; i < COUNT_OF(identities); i++)
        clients_leave(clients, &identities[i]);
    clients_free(clients);
}

TEST(a_named_client_is_capped_by_default)
{
    struct clients *clients = clients_new();

    load(clients, "roots.pem", 0);
    for (size_t i = 0; i < DEFAULT_CAP; i++)
        assert_int_equal(admit(clients, i, (uint8_t)i, "ci"), ADMISSION_GRANTED);
    assert_int_equal(admit(clients, 0, 0, "ci"), ADMISSION_GRANTED); /* its second request */
    load(clients, "roots.pem", 0);
    assert_int_equal(admit(clients, DEFAULT_CAP, 1, "ci"), ADMISSION_FULL);
    assert_int_equal(admit(clients, DEFAULT_CAP, 1, "docs"), ADMISSION_GRANTED);
    finish(clients);
}

TEST(a_nameless_one_only_on_request_and_by_its_address)
{
    struct clients *clients = clients_new();

    load(clients, NULL, 0);
    for (size_t i = 0; i < COUNT_OF(identities); i++)
        assert_int_equal(admit(clients, i, 1, NULL), ADMISSION_GRANTED);
    load(clients, NULL, 2);
    assert_int_equal(admit(clients, 0, 1, NULL), ADMISSION_FULL);
    assert_int_equal(admit(clients, 0, 2, NULL), ADMISSION_GRANTED);
    finish(clients);
}

TEST(a_connection_does_not_keep_its_last_name)
{
    struct clients *clients = clients_new();

    load(clients, "roots.pem", 0);
    assert_int_equal(admit(clients, 0, 1, "ci"), ADMISSION_GRANTED);
    assert_int_equal(admit(clients, 0, 1, NULL), ADMISSION_UNKNOWN);
    assert_string_equal(identities[0].name, "");
    finish(clients);
}

TEST(a_reload_disowns_a_caller_whose_proof_no_longer_counts)
{
    struct clients *clients = clients_new();

    load(clients, NULL, 0);
    assert_int_equal(admit(clients, 0, 1, NULL), ADMISSION_GRANTED);
    load(clients, "roots.pem", 0);
    assert_false(clients_still_admit(clients, &identities[0]));

    assert_int_equal(admit(clients, 1, 1, "ci"), ADMISSION_GRANTED);
    identities[1].address.bytes[12] = 198; /* beyond loopback */
    assert_true(clients_still_admit(clients, &identities[1]));
    load(clients, NULL, 0);
    assert_false(clients_still_admit(clients, &identities[1]));
    finish(clients);
}

TEST(a_certificate_names_nobody_once_client_ca_is_gone)
{
    struct clients *clients = clients_new();
    struct client member = {.name = "ci"};
    struct policy policy = {.clients = &member, .client_count = 1};
    AUTO_BUFFER struct buffer bytes = {0};
    struct fault fault;

    assert_true(clients_gather(&policy, &bytes, &fault));
    assert_true(clients_load(clients, buffer_slice(&bytes), &fault));
    assert_int_equal(admit(clients, 0, 1, "ci"), ADMISSION_UNKNOWN);
    finish(clients);
}

static struct guess_answer guess(struct guesses *guesses, const char *source, uint64_t name,
                                 bool is_right, int64_t now_ms)
{
    struct target from;

    assert_true(target_from_host(&from, slice_of(source), 1));
    return guesses_answer(guesses, (struct guess){&from.address, name, is_right, now_ms});
}

TEST(ten_wrong_passwords_are_free_and_then_each_takes_a_turn)
{
    static struct guesses guesses;

    for (int64_t count = 1; count <= 20; count++) {
        const int64_t delay_ms = count <= 10 ? 0 : (count - 10) * 500;
        const struct guess_answer right = guess(&guesses, "2001:db8::1", 1, true, 1000);

        assert_true(right.is_right);
        assert_int_equal(right.delay_ms, delay_ms);
        assert_int_equal(guess(&guesses, "2001:db8::2", 1, false, 1000).delay_ms, delay_ms);
    }
    assert_false(guess(&guesses, "2001:db8::1", 1, true, 1000).is_right);
    assert_int_equal(guess(&guesses, "2001:db8::1", 1, true, 1000).delay_ms, 5000);
    assert_int_equal(guess(&guesses, "2001:db8::1", 2, true, 1000).delay_ms, 0);
    assert_int_equal(guess(&guesses, "2001:db8:0:1::1", 1, false, 1000).delay_ms, 0);
    assert_true(guess(&guesses, "2001:db8::1", 1, true, 1500).is_right);
    assert_int_equal(guess(&guesses, "2001:db8::1", 1, true, 6500).delay_ms, 0);
}

TEST(of_256_addresses_the_one_with_the_fewest_mistakes_is_forgotten)
{
    static struct guesses guesses;
    struct fault source;

    for (int each = 0; each <= GUESSES_ADDRESSES; each++) {
        fault_format(&source, 0, "192.0.%d.%d", each / 256, each % 256);
        for (int count = each == 7 ? 11 : 12; count > 0; count--)
            (void)guess(&guesses, source.text, 1, false, 1000);
        assert_int_equal(guess(&guesses, "192.0.0.7", 1, true, 1000).delay_ms,
                         each >= 7 && each < GUESSES_ADDRESSES ? 1000 : 0);
    }
    assert_int_equal(guess(&guesses, "192.0.0.0", 1, true, 1000).delay_ms, 1500);
}

TEST(a_run_with_a_token_admits_only_who_shows_it)
{
    const struct {
        struct credentials shown;
        enum admission admission;
    } cases[] = {
        {{.authorization = slice_of("Basic YW55OnNlc2FtZQ==")}, ADMISSION_GRANTED}, /* any:sesame */
        {{.user = slice_of("other"), .password = slice_of("sesame")}, ADMISSION_GRANTED},
        {{.user = slice_of("sesame"), .password = slice_of("sesam")}, ADMISSION_UNKNOWN},
        {{.authorization = slice_of("Basic c2VzYW1lOg==")}, ADMISSION_UNKNOWN}, /* sesame: */
        {{0}, ADMISSION_UNKNOWN},
    };
    struct clients *clients = clients_new();
    int64_t delay_ms = 0;

    assert_false(clients_need_password(clients, NULL));
    assert_true(clients_require_token(clients, slice_of("sesame")));
    assert_true(clients_need_password(clients, NULL));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(clients_admit(clients, &identities[0], &cases[i].shown, &delay_ms),
                         cases[i].admission);
        assert_string_equal(identities[0].name, "");
    }
    finish(clients);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_wrong_passwords_are_free_and_then_each_takes_a_turn),
        cmocka_unit_test(of_256_addresses_the_one_with_the_fewest_mistakes_is_forgotten),
        cmocka_unit_test(a_run_with_a_token_admits_only_who_shows_it),
        cmocka_unit_test(a_named_client_is_capped_by_default),
        cmocka_unit_test(a_nameless_one_only_on_request_and_by_its_address),
        cmocka_unit_test(a_connection_does_not_keep_its_last_name),
        cmocka_unit_test(a_reload_disowns_a_caller_whose_proof_no_longer_counts),
        cmocka_unit_test(a_certificate_names_nobody_once_client_ca_is_gone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
