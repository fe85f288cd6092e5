/* The writer and the reader, on real files. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "logs/report/reader.h"
#include "logs/writer.h"
#include "policy/base/clock.h"
#include "policy/base/storage.h"

#define LINE "{\"v\":1,\"time\":\"1970-01-01T00:00:00.000Z\",\"event\":\"allowed\",\"port\":1}\n"

enum {
    WRITERS = 6,
    RECORDS_EACH = 500,
    KEEP = 200,
    WAIT_MS = 1000 / 5, /* at the speed that main sets */
    PATIENCE_MS = 5000,
};

static int enter_scratch(void **state)
{
    char folder[] = "/tmp/postern-test-XXXXXX";

    (void)state;
    return mkdtemp(folder) != NULL ? chdir(folder) : -1;
}

static int leave_scratch(void **state)
{
    char name[WRITER_NAME_SIZE];

    (void)state;
    for (uint32_t age = 0; age <= KEEP; age++) {
        writer_file_name("log", age, name);
        (void)unlink(name);
    }
    return getcwd(name, sizeof(name)) != NULL && chdir("/") == 0 ? rmdir(name) : -1;
}

static struct writer *open_log(uint64_t max_size, uint32_t keep)
{
    const struct policy policy = {.log = {"log", max_size, keep}};
    struct fault fault;

    return writer_open(&policy, &fault);
}

static bool add(struct writer *writer, uint16_t port, uint64_t count)
{
    const struct record record = {.event = EVENT_ALLOWED, .port = port, .count = count};
    struct fault fault;

    return writer_add(writer, &record, &fault);
}

static void append(const char *text)
{
    AUTO_CLOSE int fd = open("log", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

    assert_true(storage_write_fd(fd, slice_of(text)));
}

static off_t size_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_size : -1;
}

static size_t count_records(struct reader *reader)
{
    struct record record;
    struct fault fault;
    size_t count = 0;

    while (reader_next(reader, &(struct filter){0}, &record, &fault) == READER_RECORD)
        count++;
    return count;
}

static void write_share(uint16_t number)
{
    struct writer *writer = open_log(2000, KEEP);
    bool ok = writer != NULL;

    for (uint64_t i = 1; ok && i <= RECORDS_EACH; i++)
        ok = add(writer, number, i);
    _exit(ok ? 0 : 1);
}

/* Each writer numbers its records, so one that is lost, doubled or out of order shows. */
static void read_in_order(struct reader *reader, uint64_t latest[WRITERS])
{
    struct record record;
    struct fault fault;

    while (reader_next(reader, &(struct filter){0}, &record, &fault) == READER_RECORD)
        assert_int_equal(record.count, ++latest[record.port]);
}

TEST(many_writers_rotate_and_a_follower_misses_nothing)
{
    struct fault fault;
    AUTO_READER struct reader *follower = reader_open("log", &fault);
    uint64_t followed[WRITERS] = {0};
    uint64_t afterwards[WRITERS] = {0};
    int status = 0;

    for (size_t i = 0; i < WRITERS; i++)
        if (fork() == 0)
            write_share((uint16_t)i);
    while (waitpid(-1, &status, WNOHANG) >= 0) {
        assert_int_equal(status, 0);
        read_in_order(follower, followed);
    }
    read_in_order(follower, followed);

    AUTO_READER struct reader *reader = reader_open("log", &fault);
    read_in_order(reader, afterwards);
    for (size_t i = 0; i < WRITERS; i++)
        assert_true(followed[i] == RECORDS_EACH && afterwards[i] == RECORDS_EACH);
    assert_in_range(size_of("log.100"), 1900, 2000);
}

TEST(the_file_fills_to_its_size_and_the_oldest_goes)
{
    const off_t line = sizeof(LINE) - 1;
    struct writer *writer = open_log((uint64_t)line * 2, 2);

    assert_true(add(writer, 1, 0) && add(writer, 1, 0));
    assert_true(size_of("log") == 2 * line && size_of("log.1") < 0);
    assert_true(add(writer, 1, 0));
    assert_true(size_of("log") == line && size_of("log.1") == 2 * line);
    for (size_t i = 0; i < 10; i++)
        assert_true(add(writer, 1, 0));
    assert_true(size_of("log.2") == 2 * line && size_of("log.3") < 0);
    writer_free(writer);
}

TEST(a_torn_line_does_not_spoil_the_next)
{
    struct writer *writer = open_log(0, 0);
    struct fault fault;

    append(LINE "{\"v\":1,\"ti");
    assert_true(add(writer, 1, 0));
    writer_free(writer);

    AUTO_READER struct reader *reader = reader_open("log", &fault);
    assert_int_equal(count_records(reader), 2);
    assert_int_equal(reader_skipped(reader), 1);
}

TEST(a_line_over_the_limit_is_skipped_whole)
{
    AUTO_BUFFER struct buffer text = {0};
    struct fault fault;

    buffer_printf(&text, "%*s%*s%*s" LINE, 65536, LINE, 65537, LINE, 3 * 65536, LINE);
    append(text.at);

    AUTO_READER struct reader *reader = reader_open("log", &fault);
    assert_int_equal(count_records(reader), 2);
    assert_int_equal(reader_skipped(reader), 2);
}

TEST(a_follower_outlasts_an_emptied_and_a_removed_log)
{
    struct writer *writer = open_log(0, 0);
    struct fault fault;
    AUTO_READER struct reader *reader = reader_open("log", &fault);

    append(LINE LINE);
    assert_int_equal(count_records(reader), 2);
    assert_true(truncate("log", 0) == 0 && add(writer, 1, 0));
    assert_int_equal(count_records(reader), 1);
    assert_true(unlink("log") == 0 && add(writer, 1, 0));
    assert_int_equal(count_records(reader), 1);
    writer_free(writer);
}

TEST(a_removed_log_does_not_bring_back_its_rotated_files)
{
    struct fault fault;

    append(LINE LINE);
    assert_true(rename("log", "log.1") == 0 && utimes("log.1", (struct timeval[2]){0}) == 0);
    append(LINE);

    AUTO_READER struct reader *reader = reader_open("log", &fault);
    assert_int_equal(count_records(reader), 3);
    assert_int_equal(unlink("log"), 0);
    assert_int_equal(count_records(reader), 0);
    append(LINE);
    assert_int_equal(count_records(reader), 1);
}

TEST(a_failure_to_rotate_does_not_hide_a_later_loss)
{
    struct writer *writer = open_log(1, 1);
    struct rlimit before;
    struct fault fault;

    assert_true(mkdir("log.1", 0700) == 0 && add(writer, 1, 0));
    assert_false(writer_add(writer, &(struct record){0}, &fault));
    assert_non_null(strstr(fault.text, "cannot rotate"));
    assert_true(add(writer, 1, 0));

    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &before) == 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, before.rlim_max}), 0);
    const bool said_nothing = writer_add(writer, &(struct record){0}, &fault);
    assert_true(setrlimit(RLIMIT_FSIZE, &before) == 0 && rmdir("log.1") == 0);
    assert_false(said_nothing);
    assert_non_null(strstr(fault.text, "records are being lost"));
    writer_free(writer);
}

TEST(a_stopped_holder_of_the_lock_delays_only_rotation)
{
    struct writer *writer = open_log(1, 1);
    AUTO_CLOSE int holder = open("log", O_RDONLY | O_CLOEXEC);
    const int64_t start_ms = clock_now_ms();

    assert_true(flock(holder, LOCK_EX) == 0 && add(writer, 1, 0));
    assert_in_range(clock_now_ms() - start_ms, WAIT_MS, PATIENCE_MS);
    for (size_t i = 1; i < 100; i++) /* these do not wait again */
        assert_true(add(writer, 1, 0));
    assert_true(clock_now_ms() - start_ms < PATIENCE_MS);
    assert_true(size_of("log") == 100 * (sizeof(LINE) - 1) && size_of("log.1") < 0);
    storage_close(&holder);
    assert_true(add(writer, 1, 0) && size_of("log.1") > 0);
    writer_free(writer);
}

/* Makes the log a full pipe, and returns a descriptor that can empty it. */
static int make_full_pipe(void)
{
    assert_int_equal(mkfifo("log", 0600), 0);

    const int fd = open("log", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    while (write(fd, (char[PIPE_BUF]){0}, PIPE_BUF) > 0)
        continue;
    return fd;
}

TEST(a_pipe_that_nobody_reads_costs_records_and_one_complaint)
{
    AUTO_CLOSE int pipe = make_full_pipe();
    struct writer *writer = open_log(0, 0);
    const int64_t start_ms = clock_now_ms();
    char bytes[PIPE_BUF];

    assert_false(add(writer, 1, 0));
    assert_in_range(clock_now_ms() - start_ms, WAIT_MS, PATIENCE_MS);
    for (size_t i = 1; i < 100; i++) /* these neither wait nor complain again */
        assert_true(add(writer, 1, 0));
    assert_true(clock_now_ms() - start_ms < PATIENCE_MS);

    while (read(pipe, bytes, sizeof(bytes)) > 0)
        continue;
    assert_true(add(writer, 1, 0));
    assert_int_equal(read(pipe, bytes, sizeof(bytes)), sizeof(LINE) - 1);
    writer_free(writer);
}

static void ignore(int number)
{
    (void)number;
}

TEST(signals_do_not_prolong_the_wait_for_a_pipe)
{
    AUTO_CLOSE int pipe = make_full_pipe();
    struct writer *writer = open_log(0, 0);
    const int64_t start_ms = clock_now_ms();

    assert_true(pipe >= 0);
    assert_int_equal(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL), 0);
    const pid_t child = fork();
    if (child == 0) {
        while (clock_now_ms() - start_ms < PATIENCE_MS && kill(getppid(), SIGUSR1) == 0)
            (void)usleep(1000);
        _exit(0);
    }
    assert_false(add(writer, 1, 0));
    assert_in_range(clock_now_ms() - start_ms, WAIT_MS, PATIENCE_MS - 1);
    assert_true(child > 0 && kill(child, SIGKILL) == 0);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    writer_free(writer);
}

TEST(a_link_to_a_file_is_not_written_through)
{
    append("precious");
    assert_true(rename("log", "log.1") == 0 && symlink("log.1", "log") == 0);
    assert_null(open_log(0, 0));
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(many_writers_rotate_and_a_follower_misses_nothing),
        IN_SCRATCH(the_file_fills_to_its_size_and_the_oldest_goes),
        IN_SCRATCH(a_torn_line_does_not_spoil_the_next),
        IN_SCRATCH(a_line_over_the_limit_is_skipped_whole),
        IN_SCRATCH(a_follower_outlasts_an_emptied_and_a_removed_log),
        IN_SCRATCH(a_removed_log_does_not_bring_back_its_rotated_files),
        IN_SCRATCH(a_failure_to_rotate_does_not_hide_a_later_loss),
        IN_SCRATCH(signals_do_not_prolong_the_wait_for_a_pipe),
        IN_SCRATCH(a_stopped_holder_of_the_lock_delays_only_rotation),
        IN_SCRATCH(a_pipe_that_nobody_reads_costs_records_and_one_complaint),
        IN_SCRATCH(a_link_to_a_file_is_not_written_through),
    };

    if (setenv("POSTERN_TEST_LOG_SPEEDUP", "5", 1) != 0)
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
