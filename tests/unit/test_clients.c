#include "proxy/clients/clients.h"
#include "tests/unit/unit.h"

enum {
    DEFAULT_CAP = 4096
};

static struct caller callers[DEFAULT_CAP + 1];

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
    callers[which].address = (struct address){{[10] = 0xff, [11] = 0xff, [12] = 127, [15] = host}};
    return clients_admit(clients, &callers[which], &(struct credentials){.certificate_name = name});
}

static void finish(struct clients *clients)
{
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        clients_leave(clients, &callers[i]);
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
    for (size_t i = 0; i < COUNT_OF(callers); i++)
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
    assert_string_equal(callers[0].name, "");
    finish(clients);
}

TEST(a_reload_disowns_a_caller_whose_proof_no_longer_counts)
{
    struct clients *clients = clients_new();

    load(clients, NULL, 0);
    assert_int_equal(admit(clients, 0, 1, NULL), ADMISSION_GRANTED);
    load(clients, "roots.pem", 0);
    assert_false(clients_still_admit(clients, &callers[0]));

    assert_int_equal(admit(clients, 1, 1, "ci"), ADMISSION_GRANTED);
    callers[1].address.bytes[12] = 198; /* beyond loopback */
    assert_true(clients_still_admit(clients, &callers[1]));
    load(clients, NULL, 0);
    assert_false(clients_still_admit(clients, &callers[1]));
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_named_client_is_capped_by_default),
        cmocka_unit_test(a_nameless_one_only_on_request_and_by_its_address),
        cmocka_unit_test(a_connection_does_not_keep_its_last_name),
        cmocka_unit_test(a_reload_disowns_a_caller_whose_proof_no_longer_counts),
        cmocka_unit_test(a_certificate_names_nobody_once_client_ca_is_gone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
