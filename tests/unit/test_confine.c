/* Each deed is done by a child of this test, to files and sockets that the test made. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/base/slice.h"
#include "proxy/process/confine.h"

enum {
    DONE,
    PREVENTED,
    NOT_CONFINED
};

struct scene {
    char folder[32], file[48];
    struct sockaddr_un address;
    int listener;
    pid_t test;
};

static int set_scene(void **state)
{
    struct scene *scene = calloc(1, sizeof(*scene));

    *scene = (struct scene){"/tmp/confine-XXXXXX", .address.sun_family = AF_UNIX, .test = getpid()};
    *state = scene;
    if (mkdtemp(scene->folder) == NULL)
        return -1;
    (void)snprintf(scene->file, sizeof(scene->file), "%s/file", scene->folder);
    (void)snprintf(scene->address.sun_path, sizeof(scene->address.sun_path), "%s/socket",
                   scene->folder);
    if (close(open(scene->file, O_RDWR | O_CREAT, 0600)) != 0)
        return -1;
    scene->listener = socket(AF_UNIX, SOCK_STREAM, 0);
    (void)prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    return bind(scene->listener, (struct sockaddr *)&scene->address, sizeof(scene->address)) |
           listen(scene->listener, 4);
}

static int clear_scene(void **state)
{
    struct scene *scene = *state;
    const int result = close(scene->listener) | unlink(scene->file) |
                       unlink(scene->address.sun_path) | rmdir(scene->folder);

    free(scene);
    return result;
}

static bool runs_a_program(const struct scene *scene)
{
    (void)scene;
    return execl("/bin/sh", "sh", "-c", ":", NULL) == 0;
}

static bool forks(const struct scene *scene)
{
    const pid_t child = fork();

    (void)scene;
    if (child == 0)
        _exit(0);
    return child > 0 && waitpid(child, NULL, 0) == child;
}

static bool writes_a_file(const struct scene *scene)
{
    return open(scene->file, O_WRONLY) >= 0;
}

static bool empties_a_file(const struct scene *scene)
{
    return truncate(scene->file, 0) == 0 || open(scene->file, O_RDONLY | O_TRUNC) >= 0;
}

static bool changes_a_mode(const struct scene *scene)
{
    return chmod(scene->file, 0600) == 0;
}

static bool signals(const struct scene *scene)
{
    return kill(scene->test, 0) == 0 || syscall(SYS_tgkill, scene->test, scene->test, 0) == 0;
}

static bool reads_memory(const struct scene *scene)
{
    static char byte;
    const struct iovec place = {&byte, 1};

    return process_vm_readv(scene->test, &place, 1, &place, 1, 0) == 1;
}

static bool reads_limits(const struct scene *scene)
{
    struct rlimit limit;

    return prlimit(scene->test, RLIMIT_NOFILE, NULL, &limit) == 0;
}

static bool reaches_a_unix_socket(const struct scene *scene)
{
    const int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    return fd >= 0 &&
           connect(fd, (const struct sockaddr *)&scene->address, sizeof(scene->address)) == 0;
}

static bool reads_a_file(const struct scene *scene)
{
    return open(scene->file, O_RDONLY) >= 0;
}

static bool reads_the_hosts_file(const struct scene *scene)
{
    (void)scene;
    return open("/etc/hosts", O_RDONLY) >= 0;
}

static int attempt(const struct scene *scene, bool (*deed)(const struct scene *), bool confined)
{
    const pid_t child = fork();
    struct fault fault;
    int status = 0;

    if (child == 0) {
        if (confined && !confine_restrict(&fault))
            _exit(NOT_CONFINED);
        _exit(deed(scene) ? DONE : PREVENTED);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void what_works_outside_fails_inside(void **state)
{
    static bool (*const deeds[])(const struct scene *) = {
        runs_a_program, forks,        writes_a_file, empties_a_file,        changes_a_mode,
        signals,        reads_memory, reads_limits,  reaches_a_unix_socket,
    };

    if (prctl(PR_GET_SECCOMP) < 0)
        skip_because("there is no seccomp here, as under qemu-user");
    for (size_t i = 0; i < COUNT_OF(deeds); i++)
        if (attempt(*state, deeds[i], false) != DONE ||
            attempt(*state, deeds[i], true) != PREVENTED)
            fail_msg("deed %zu", i);
}

static void only_the_resolvers_files_can_be_read(void **state)
{
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 1)
        skip_because("this kernel has no Landlock");
    assert_int_equal(attempt(*state, reads_a_file, false), DONE);
    assert_int_equal(attempt(*state, reads_a_file, true), PREVENTED);
    assert_int_equal(attempt(*state, reads_the_hosts_file, true), DONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_works_outside_fails_inside),
        cmocka_unit_test(only_the_resolvers_files_can_be_read),
    };

    return cmocka_run_group_tests(tests, set_scene, clear_scene);
}
