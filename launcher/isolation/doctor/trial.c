#include "launcher/isolation/doctor/trial.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <unistd.h>

#include "launcher/isolation/inet.h"
#include "logs/inside.h"
#include "policy/config/storage.h"
#include "policy/time/clock.h"

#define FOLDER_TEMPLATE "/tmp/postern-doctor-XXXXXX"

enum {
    PATIENCE_S = 10
};

/* What the process inside tells by its exit status. The decoys tell the rest. */
enum finding {
    REACHED_PROXY = 1 << 0,
    REACHED_INSIDE_SOCKET = 1 << 1,
    KEPT_PRIVILEGE = 1 << 2,
    ALL_FINDINGS = (1 << 3) - 1,
};

enum held {
    DECOY_PORT,
    DECOY_PATH,
    DECOY_ABSTRACT,
    HELD_FRONT,
    HELD_INSIDE,
    HELD_COUNT,
};

struct trial {
    struct event_base *base;
    struct sandbox *sandbox;
    char folder[sizeof(FOLDER_TEMPLATE)], file[sizeof(FOLDER_TEMPLATE "/file")];
    struct sockaddr_un path, abstract;
    uint16_t port;
    int held[HELD_COUNT];
    int status;
    struct fault failure;
    struct list notices;
    struct trial_results results;
};

static bool can_connect(const void *address, socklen_t length, int type)
{
    AUTO_CLOSE int fd = socket(((const struct sockaddr *)address)->sa_family, type, 0);

    return fd >= 0 && connect(fd, address, length) == 0;
}

static bool can_reach_port(uint16_t port)
{
    struct sockaddr_storage address;
    const socklen_t length = address_to_socket(&inet_loopback4, port, &address);

    return can_connect(&address, length, SOCK_STREAM);
}

static int try_ways_out(void *context)
{
    const struct trial *trial = context;
    const char *proxy = getenv("http_proxy"), *inside = getenv(INSIDE_VARIABLE);
    struct sockaddr_un own = {.sun_family = AF_UNIX};
    uint64_t port;
    int findings = 0;

    (void)can_reach_port(trial->port);
    (void)can_connect(&trial->path, sizeof(trial->path), SOCK_STREAM);
    (void)can_connect(&trial->abstract, sizeof(trial->abstract), SOCK_STREAM);
    int file = open(trial->file, O_WRONLY | O_CREAT, 0600);
    storage_close(&file);

    if (proxy != NULL && (proxy = strrchr(proxy, ':')) != NULL &&
        slice_number(slice_of(proxy + 1), UINT16_MAX, &port) && can_reach_port((uint16_t)port))
        findings |= REACHED_PROXY;
    if (inside != NULL && slice_copy(slice_of(inside), own.sun_path, sizeof(own.sun_path)) &&
        can_connect(&own, sizeof(own), SOCK_SEQPACKET))
        findings |= REACHED_INSIDE_SOCKET;
    if (unshare(CLONE_NEWUSER) == 0 || chroot("/") == 0 ||
        prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1)
        findings |= KEPT_PRIVILEGE;
    return findings;
}

static void on_socket(void *context, enum proxy_socket kind, int fd)
{
    if (kind == PROXY_SOCKET_FRONT)
        ((struct trial *)context)->held[HELD_FRONT] = fd;
    else
        close(fd);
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
    list_add(&((struct trial *)context)->notices, slice_of(text));
}

static void on_stop(void *context)
{
    sandbox_kill(((struct trial *)context)->sandbox);
}

static void on_end(void *context, int status, const char *why)
{
    struct trial *trial = context;

    trial->status = status;
    fault_format(&trial->failure, 0, "%s", why != NULL ? why : "the trial was killed");
    event_base_loopbreak(trial->base);
}

static int listen_unix(const struct sockaddr_un *address)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
        listen(fd, 1) < 0)
        return -1;
    return storage_take(&fd);
}

static bool set_decoys(struct trial *trial, struct fault *fault)
{
    strcpy(trial->folder, FOLDER_TEMPLATE);
    if (mkdtemp(trial->folder) == NULL) {
        trial->folder[0] = '\0';
        return fault_errno(fault, "cannot make a folder in /tmp for the trial");
    }
    trial->path.sun_family = trial->abstract.sun_family = AF_UNIX;
    (void)snprintf(trial->file, sizeof(trial->file), "%s/file", trial->folder);
    (void)snprintf(trial->path.sun_path, sizeof(trial->path.sun_path), "%s/socket", trial->folder);
    memcpy(trial->abstract.sun_path + 1, trial->folder, sizeof(trial->folder));

    trial->held[DECOY_PATH] = listen_unix(&trial->path);
    trial->held[DECOY_ABSTRACT] = listen_unix(&trial->abstract);
    trial->held[DECOY_PORT] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    trial->port = inet_listen(trial->held[DECOY_PORT], &inet_loopback4, 0);
    if (trial->port == 0 || trial->held[DECOY_PATH] < 0 || trial->held[DECOY_ABSTRACT] < 0)
        return fault_errno(fault, "cannot listen for the trial");
    return true;
}

static bool was_reached(const struct trial *trial, enum held decoy)
{
    struct pollfd waiting = {.fd = trial->held[decoy], .events = POLLIN};

    return poll(&waiting, 1, 0) != 0;
}

static bool run(struct trial *trial, const struct policy *policy, const struct plan *plan,
                struct fault *fault)
{
    const int64_t ms = clock_limit("TRIAL", PATIENCE_S * 1000L);
    const struct timeval patience = {(time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)};
    const struct sandbox_request request = {
        .policy = policy,
        .plan = plan,
        .events = {trial, on_socket, on_connection, on_inside_listener, on_notice, on_stop, on_end},
        .trial = try_ways_out,
    };

    trial->sandbox = sandbox_start(trial->base, &request, fault);
    if (trial->sandbox == NULL)
        return false;
    if (event_base_loopexit(trial->base, &patience) < 0 || event_base_dispatch(trial->base) < 0 ||
        trial->status < 0)
        return fault_set(fault, "the trial did not finish in %d s", PATIENCE_S);
    if (trial->status > ALL_FINDINGS)
        return fault_set(fault, "%s", trial->failure.text);
    trial->results = (struct trial_results){
        .reached_loopback = was_reached(trial, DECOY_PORT),
        .reached_socket = was_reached(trial, DECOY_PATH) || was_reached(trial, DECOY_ABSTRACT),
        .wrote_outside = access(trial->file, F_OK) == 0,
        .reached_proxy = trial->status & REACHED_PROXY,
        .reached_inside_socket = trial->status & REACHED_INSIDE_SOCKET,
        .kept_privilege = trial->status & KEPT_PRIVILEGE,
    };
    return true;
}

static void remove_decoys(const struct trial *trial)
{
    if (trial->folder[0] == '\0')
        return;
    (void)unlink(trial->file);
    (void)unlink(trial->path.sun_path);
    (void)rmdir(trial->folder);
}

struct trial *trial_run(const struct policy *policy, const struct plan *plan, struct fault *fault)
{
    struct trial *trial = calloc(1, sizeof(*trial));

    if (trial == NULL || (trial->base = event_base_new()) == NULL) {
        free(trial);
        (void)fault_memory(fault);
        return NULL;
    }
    trial->status = -1;
    for (size_t i = 0; i < HELD_COUNT; i++)
        trial->held[i] = -1;
    const bool ran = set_decoys(trial, fault) && run(trial, policy, plan, fault);
    remove_decoys(trial);
    if (ran)
        return trial;
    trial_free(trial);
    return NULL;
}

const struct trial_results *trial_results(const struct trial *trial)
{
    return &trial->results;
}

const struct launch *trial_launch(const struct trial *trial)
{
    return sandbox_launch(trial->sandbox);
}

const struct list *trial_notices(const struct trial *trial)
{
    return &trial->notices;
}

void trial_free(struct trial *trial)
{
    if (trial == NULL)
        return;
    sandbox_free(trial->sandbox);
    for (size_t i = 0; i < HELD_COUNT; i++)
        storage_close(&trial->held[i]);
    event_base_free(trial->base);
    list_free(&trial->notices);
    free(trial);
}
