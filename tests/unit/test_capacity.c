#include "tests/unit/unit.h"

#include <fcntl.h>

#include "proxy/serve/listener.h"

TEST(connections_default_to_16384_where_descriptors_allow)
{
    assert_int_equal(listener_capacity(0, UINT64_MAX), 16384);
    assert_int_equal(listener_capacity(0, 96 + 2 * 16384), 16384);
    assert_int_equal(listener_capacity(0, 96 + 2 * 16384 - 1), 16383);
    assert_int_equal(listener_capacity(20000, 1 << 20), 20000);
    assert_int_equal(listener_capacity(20000, 1024), 464);
    assert_int_equal(listener_capacity(0, 64), 16);
}

TEST(sixteen_pipes_of_a_mebibyte_are_lent_and_no_more)
{
    struct event_base *base = event_base_new();
    _Atomic size_t total = 0;
    struct pipes *pipes = pipes_new(base, &total);
    struct pipes *another_workers = pipes_new(base, &total);
    struct pipe *lent[16];

    for (size_t i = 0; i < COUNT_OF(lent); i++) {
        lent[i] = pipes_borrow(pipes);
        assert_non_null(lent[i]);
    }
    assert_int_equal(fcntl(lent[0]->in, F_GETPIPE_SZ), 1024 * 1024);
    assert_null(pipes_borrow(pipes));
    assert_null(pipes_borrow(another_workers));
    pipes_return(pipes, lent[0]);
    assert_ptr_equal(pipes_borrow(pipes), lent[0]);
    for (size_t i = 0; i < COUNT_OF(lent); i++)
        pipes_return(pipes, lent[i]);
    pipes_free(pipes);
    pipes_free(another_workers);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connections_default_to_16384_where_descriptors_allow),
        cmocka_unit_test(sixteen_pipes_of_a_mebibyte_are_lent_and_no_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
