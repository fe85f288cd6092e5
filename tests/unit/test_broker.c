/* What the broker learns from the kernel: who listens on a port, and who descends from whom. */
#include "tests/unit/unit.h"

#include <ftw.h>
#include <linux/netlink.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/backend/inet.h"
#include "launcher/linux/broker/servers.h"
#include "launcher/linux/process/procfs.h"
#include "policy/base/storage.h"

static int shared_socket(int family, bool pinned)
{
    const int on = 1, fd = socket(family, SOCK_STREAM, 0);

    if (fd < 0)
        return -1;
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)), 0);
    if (pinned)
        assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof("lo")), 0);
    return fd;
}

/* To count the host's server as the sandbox's own has the effect of a dump that skips it. */
static void check_shared_port(int family, const struct address *address)
{
    AUTO_CLOSE int own = shared_socket(family, true);
    AUTO_CLOSE int foreign = shared_socket(family, false);
    const uint16_t port = inet_listen(own, address, 0);

    if (port == 0)
        skip_because("this host has no such loopback address");
    const int diag = socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);
    if (diag < 0)
        skip_because("sockets cannot be listed here, as under qemu-user");
    struct servers *servers = servers_new(diag, &(struct list){0});
    assert_non_null(servers);
    assert_true(servers_add(servers, own));
    assert_true(servers_add(servers, foreign));
    assert_true(servers_own_port(servers, address, port));
    assert_int_equal(inet_listen(foreign, address, port), port);
    assert_false(servers_own_port(servers, address, port));
    free(servers);
}

TEST(a_shared_port_is_refused_though_the_dump_shows_no_stranger)
{
    check_shared_port(AF_INET, &inet_loopback4);
}

TEST(a_shared_ipv6_port_is_refused_too)
{
    check_shared_port(AF_INET6, &inet_loopback6);
}

enum {
    NO_NAMESPACE = 77
};

/* In a /proc of plain files, each process is the child of the one before it. */
static bool make_line(pid_t last)
{
    char name[PROCFS_NAME_SIZE];

    if (mkdir("/proc", S_IRWXU) < 0)
        return false;
    for (pid_t pid = 1; pid <= last; pid++) {
        if (mkdir(procfs_name(pid, "", name), S_IRWXU) < 0)
            return false;
        FILE *status = fopen(procfs_name(pid, "status", name), "w");
        if (status == NULL)
            return false;
        const bool written = fprintf(status, "PPid:\t%d\n", pid - 1) > 0;
        if (fclose(status) != 0 || !written)
            return false;
    }
    return true;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *where)
{
    (void)about;
    (void)kind;
    (void)where;
    return remove(path);
}

TEST(descent_is_followed_for_4096_generations)
{
    char root[] = "/dev/shm/postern-test-XXXXXX"; /* on a disk this takes many seconds */
    int status;

    assert_non_null(mkdtemp(root));
    const pid_t child = fork();
    if (child == 0) {
        if (chroot(root) < 0 && (unshare(CLONE_NEWUSER) < 0 || chroot(root) < 0))
            _exit(NO_NAMESPACE);
        _exit(make_line(4098) && procfs_descends(1 + 4096, 1) && !procfs_descends(1 + 4097, 1)
                  ? EXIT_SUCCESS
                  : EXIT_FAILURE);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    if (WEXITSTATUS(status) == NO_NAMESPACE)
        skip_because("changing the root needs a user namespace, which this host refuses");
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shared_port_is_refused_though_the_dump_shows_no_stranger),
        cmocka_unit_test(a_shared_ipv6_port_is_refused_too),
        cmocka_unit_test(descent_is_followed_for_4096_generations),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
