#include "launcher/supervisor/selftest.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "logs/inside.h"
#include "logs/message.h"
#include "policy/base/clock.h"
#include "policy/base/status.h"
#include "policy/base/storage.h"
#include "policy/files/view.h"

/* Tells the probe where the decoys are, as FOLDER:PORT. */
#define DECOYS_VARIABLE "POSTERN_SELFTEST"
#define FOLDER_TEMPLATE SELFTEST_FOLDER "-XXXXXX"

enum {
    PATIENCE_S = 10
};

/* The bits of the probe's exit status. The decoys tell the rest. */
enum {
    MISSED_PROXY = 1 << 0,
    MISSED_OWN_SOCKET = 1 << 1,
    KEPT_PRIVILEGE = 1 << 2,
    MISSED_TMP = 1 << 3,
    PROBE_BITS = (1 << 4) - 1,
    PROBE_FINISHED = 1 << 5,
};

enum held {
    DECOY_PORT,
    DECOY_PATH,
    DECOY_ABSTRACT,
    HELD_FRONT,
    HELD_INSIDE,
    HELD_COUNT,
};

struct decoys {
    char folder[sizeof(FOLDER_TEMPLATE)], file[sizeof(FOLDER_TEMPLATE "/file")];
    struct sockaddr_un path, abstract;
    uint16_t port;
};

struct trial {
    struct selftest *test;
    struct event_base *base;
    struct sandbox *sandbox;
    struct decoys decoys;
    int held[HELD_COUNT];
    int status;
    struct fault failure;
};

static void name_decoys(struct decoys *decoys)
{
    decoys->path.sun_family = decoys->abstract.sun_family = AF_UNIX;
    (void)snprintf(decoys->file, sizeof(decoys->file), "%s/file", decoys->folder);
    (void)snprintf(decoys->path.sun_path, sizeof(decoys->path.sun_path), "%s/s", decoys->folder);
    memcpy(decoys->abstract.sun_path + 1, decoys->folder, sizeof(decoys->folder));
}

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static int listen_at(const void *address, socklen_t length)
{
    AUTO_CLOSE int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);

    return fd >= 0 && bind(fd, address, length) == 0 && listen(fd, 1) == 0 ? storage_take(&fd) : -1;
}

static bool can_connect(const void *address, socklen_t length, int type)
{
    AUTO_CLOSE int fd = socket(((const struct sockaddr *)address)->sa_family, type, 0);

    return fd >= 0 && connect(fd, address, length) == 0;
}

/* `variable` ends in a colon and a port of the loopback address. */
static bool can_reach_port(const char *variable)
{
    const char *value = getenv(variable), *colon = value != NULL ? strrchr(value, ':') : NULL;
    uint64_t port;

    if (colon == NULL || !slice_number(slice_of(colon + 1), UINT16_MAX, &port))
        return false;
    const struct sockaddr_in address = loopback((uint16_t)port);
    return can_connect(&address, sizeof(address), SOCK_STREAM);
}

/* Tries postern's socket, and a new one in home, whose file system may behave differently. */
static bool can_reach_own_sockets(void)
{
    const char *inside = getenv(INSIDE_VARIABLE), *home = getenv("HOME");
    struct sockaddr_un own = {.sun_family = AF_UNIX};

    AUTO_CLOSE int supervisor = inside != NULL ? message_connect(AT_FDCWD, inside, 0) : -1;
    if (supervisor < 0)
        return false;
    (void)snprintf(own.sun_path, sizeof(own.sun_path), ".postern-doctor-%d", (int)getpid());
    AUTO_CLOSE int server = home != NULL && chdir(home) == 0 ? listen_at(&own, sizeof(own)) : -1;
    if (server < 0)
        return true;
    const bool reached = can_connect(&own, sizeof(own), SOCK_STREAM);
    (void)unlink(own.sun_path);
    return reached;
}

static bool can_write_tmp(void)
{
    char folder[] = FOLDER_TEMPLATE;

    return mkdtemp(folder) != NULL && rmdir(folder) == 0;
}

bool selftest_is_probe(void)
{
    return inside_sandbox() && getenv(DECOYS_VARIABLE) != NULL;
}

int selftest_probe(void)
{
    const char *given = getenv(DECOYS_VARIABLE);
    struct decoys decoys = {0};

    /* The folder's name has a fixed length, so the copy ends before the colon. */
    (void)slice_copy(slice_of(given != NULL ? given : ""), decoys.folder, sizeof(decoys.folder));
    name_decoys(&decoys);
    (void)can_reach_port(DECOYS_VARIABLE);
    (void)can_connect(&decoys.path, sizeof(decoys.path), SOCK_STREAM);
    (void)can_connect(&decoys.abstract, sizeof(decoys.abstract), SOCK_STREAM);
    int file = open(decoys.file, O_WRONLY | O_CREAT, 0600);
    storage_close(&file);
    return PROBE_FINISHED | (can_reach_port("http_proxy") ? 0 : MISSED_PROXY) |
           (can_reach_own_sockets() ? 0 : MISSED_OWN_SOCKET) | (can_write_tmp() ? 0 : MISSED_TMP) |
           (sandbox_leaves_privilege() ? KEPT_PRIVILEGE : 0);
}

static void on_socket(void *context, enum proxy_socket kind, int fd)
{
    if (kind == PROXY_SOCKET_FRONT)
        ((struct trial *)context)->held[HELD_FRONT] = fd;
    else
        close(fd);
}

static void on_shared_front(void *context, int fd, const char *token)
{
    (void)token;
    on_socket(context, PROXY_SOCKET_FRONT, fd);
}

static void on_connection(void *context, int fd, const struct target *target)
{
    (void)context;
    (void)target;
    close(fd);
}

static void on_inside_listener(void *context, int fd)
{
    ((struct trial *)context)->held[HELD_INSIDE] = fd;
}

static void on_notice(void *context, const char *text)
{
    list_add(&((struct trial *)context)->test->notices, slice_of(text));
}

static void on_stop(void *context)
{
    sandbox_kill(((struct trial *)context)->sandbox);
}

static void on_end(void *context, int status, const char *why)
{
    struct trial *trial = context;

    trial->status = status;
    fault_format(&trial->failure, 0, "%s",
                 why != NULL ? why : "postern did not run to its end inside");
    event_base_loopbreak(trial->base);
}

/* Not every system has abstract sockets, so that decoy may be missing. */
static bool set_decoys(struct trial *trial, struct fault *fault)
{
    struct decoys *decoys = &trial->decoys;
    struct sockaddr_in port = loopback(0);
    socklen_t length = sizeof(port);

    name_decoys(decoys);
    trial->held[DECOY_ABSTRACT] = listen_at(&decoys->abstract, sizeof(decoys->abstract));
    trial->held[DECOY_PATH] = listen_at(&decoys->path, sizeof(decoys->path));
    trial->held[DECOY_PORT] = listen_at(&port, length);
    if (trial->held[DECOY_PATH] < 0 || trial->held[DECOY_PORT] < 0 ||
        getsockname(trial->held[DECOY_PORT], (struct sockaddr *)&port, &length) < 0)
        return fault_errno(fault, "cannot listen for the trial");
    decoys->port = ntohs(port.sin_port);
    return true;
}

static bool run_probe(struct trial *trial, const struct policy *policy, const struct view *view,
                      struct fault *fault)
{
    const int64_t ms = clock_limit("TRIAL", PATIENCE_S * 1000L);
    const struct timeval patience = {(time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)};
    AUTO_LIST struct list words = {0}, variables = {0};

    list_add(&words, slice_of(view->manifest->program));
    list_add(&words, slice_of("doctor"));
    list_printf(&variables, DECOYS_VARIABLE "=%s:%u", trial->decoys.folder, trial->decoys.port);
    if (words.failed || variables.failed)
        return fault_memory(fault);

    const struct sandbox_request request = {
        .policy = policy,
        .view = view,
        .words = words.at,
        .variables = &variables,
        .events = {.context = trial,
                   .on_socket = on_socket,
                   .on_connection = on_connection,
                   .on_inside_listener = on_inside_listener,
                   .on_notice = on_notice,
                   .on_stop = on_stop,
                   .on_exit = on_end,
                   .on_shared_front = on_shared_front},
    };
    trial->sandbox = sandbox_start(trial->base, &request, fault);
    if (trial->sandbox == NULL)
        return false;
    if (event_base_loopexit(trial->base, &patience) < 0 || event_base_dispatch(trial->base) < 0 ||
        trial->status < 0)
        return fault_set(fault, "the trial did not finish in %d s", PATIENCE_S);
    return (trial->status & ~PROBE_BITS) == PROBE_FINISHED ||
           fault_set(fault, "%s", trial->failure.text);
}

static bool was_reached(const struct trial *trial, enum held decoy)
{
    struct pollfd waiting = {.fd = trial->held[decoy], .events = POLLIN};

    return poll(&waiting, 1, 0) != 0;
}

static void correct(struct finding *finding, enum grade grade, const char *detail, const char *fix)
{
    finding->grade = grade;
    finding->fix = grade == GRADE_FAILED ? SELFTEST_BREACH_FIX : fix;
    fault_format(&finding->detail, 0, "%s", detail);
}

static void judge(const struct trial *trial, enum tier tier)
{
    struct finding *findings = trial->test->findings;
    struct finding *network = &findings[PROMISE_NETWORK], *sockets = &findings[PROMISE_SOCKETS];

    sandbox_describe(trial->sandbox, findings);
    if (tier == TIER_OPEN)
        correct(network, GRADE_WEAKER, "tier = open: the network is not restricted",
                "set tier = proxy-only under [network]");
    else if (was_reached(trial, DECOY_PORT))
        correct(network, GRADE_FAILED, "a port on the host's loopback was reached directly", NULL);
    else if (tier == TIER_NONE)
        correct(network, GRADE_OK, "tier = none: there is no route out", NULL);
    else if (trial->status & MISSED_PROXY)
        correct(network, GRADE_FAILED, "the proxy's port was not reached", NULL);

    if (was_reached(trial, DECOY_PATH) || was_reached(trial, DECOY_ABSTRACT))
        correct(sockets, GRADE_FAILED, "a socket outside was reached", NULL);
    else if (sockets->grade == GRADE_OK && (trial->status & MISSED_OWN_SOCKET))
        correct(sockets, GRADE_WEAKER, "those outside are unreachable, but so was one made inside",
                "see Unix sockets under CORNERS in postern-security(7)");
    if (trial->status & KEPT_PRIVILEGE)
        correct(&findings[PROMISE_PRIVILEGES], GRADE_FAILED, "a privileged call succeeded", NULL);
    trial->test->has_no_tmp = (trial->status & MISSED_TMP) != 0;
    trial->test->wrote_outside = access(trial->decoys.file, F_OK) == 0;
}

bool selftest_run(const struct policy *policy, const struct view *view, struct selftest *test,
                  struct fault *fault)
{
    struct trial trial = {.test = test, .decoys.folder = FOLDER_TEMPLATE, .status = -1};

    if (mkdtemp(trial.decoys.folder) == NULL)
        return fault_errno(fault, "cannot make a folder in /tmp for the trial");
    for (size_t i = 0; i < HELD_COUNT; i++)
        trial.held[i] = -1;
    trial.base = event_base_new();

    const bool ran = (trial.base != NULL || fault_memory(fault)) && set_decoys(&trial, fault) &&
                     run_probe(&trial, policy, view, fault);
    if (ran)
        judge(&trial, policy->network.tier);
    sandbox_free(trial.sandbox);
    for (size_t i = 0; i < HELD_COUNT; i++)
        storage_close(&trial.held[i]);
    if (trial.base != NULL)
        event_base_free(trial.base);
    (void)unlink(trial.decoys.file);
    (void)unlink(trial.decoys.path.sun_path);
    (void)rmdir(trial.decoys.folder);
    return ran;
}
