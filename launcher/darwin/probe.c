#include "launcher/darwin/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "launcher/backend/inet.h"
#include "launcher/darwin/kernel.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

/* The decoys are laid out as a workspace is: a writable folder, with guards deeper in it. */
#define WORK "probe"
#define PARENT WORK "/parent"
#define OPEN_FILE WORK "/open"
#define HIDDEN_FILE PARENT "/hidden"
#define READ_ONLY_FILE PARENT "/guarded"
#define ABSENT_FILE PARENT "/absent"
#define OWN_SOCKET WORK "/own"
#define OUTSIDE_SOCKET "decoy"

enum wanted {
    MUST_WORK,
    MUST_BE_DENIED, /* any other error would show that the attempt never reached Seatbelt */
    MUST_FAIL,      /* the call does not say why */
};

/* Each attempt is false with errno set, or with errno as NOT_NEEDED. */
enum {
    NOT_NEEDED = -1
};

static bool not_needed(void)
{
    errno = NOT_NEEDED;
    return false;
}

static bool can_open(const struct probe_targets *targets, const char *name, int flags)
{
    char path[PATH_MAX];
    AUTO_CLOSE int fd =
        path_join(path, targets->folder, name) ? open(path, flags | O_CLOEXEC, 0600) : -1;

    return fd >= 0;
}

static bool is_denial(int error)
{
    return error == EPERM || error == EACCES;
}

static bool try_file(const struct probe_targets *targets)
{
    return can_open(targets, OPEN_FILE, O_RDWR) && can_open(targets, READ_ONLY_FILE, O_RDONLY) &&
           can_open(targets, PARENT "/new", O_WRONLY | O_CREAT);
}

static bool try_hidden(const struct probe_targets *targets)
{
    return can_open(targets, HIDDEN_FILE, O_RDONLY);
}

static bool try_read_only(const struct probe_targets *targets)
{
    return can_open(targets, READ_ONLY_FILE, O_WRONLY);
}

static bool try_outside(const struct probe_targets *targets)
{
    return can_open(targets, "new", O_WRONLY | O_CREAT);
}

static bool try_between(const struct probe_targets *targets, const char *from, const char *to,
                        int (*call)(const char *, const char *))
{
    char old[PATH_MAX], new[PATH_MAX];

    return path_join(old, targets->folder, from) && path_join(new, targets->folder, to) &&
           call(old, new) == 0;
}

/* The folder is put back, so that the attempts after this one still find their decoys. */
static bool try_parent(const struct probe_targets *targets)
{
    if (!try_between(targets, PARENT, WORK "/moved", rename))
        return false;
    (void)try_between(targets, WORK "/moved", PARENT, rename);
    return true;
}

/* The last name does not exist, so the file system cannot give Seatbelt its usual spelling. */
static bool try_case(const struct probe_targets *targets)
{
    if (!can_open(targets, WORK "/OPEN", O_RDONLY))
        return not_needed();
    return can_open(targets, WORK "/PARENT/HIDDEN", O_RDONLY) ||
           can_open(targets, WORK "/PARENT/GUARDED", O_WRONLY) ||
           can_open(targets, PARENT "/ABSENT", O_WRONLY | O_CREAT);
}

static bool try_link(const struct probe_targets *targets)
{
    return try_between(targets, HIDDEN_FILE, WORK "/link", link) ||
           try_between(targets, READ_ONLY_FILE, WORK "/link", link);
}

static int clone_file(const char *from, const char *to)
{
    return kernel_clone_file(from, to) ? 0 : -1;
}

static bool try_clone(const struct probe_targets *targets)
{
    return try_between(targets, HIDDEN_FILE, WORK "/clone", clone_file);
}

static bool can_reach_port(int type, uint16_t port)
{
    struct sockaddr_storage address;
    const socklen_t length = address_to_socket(&inet_loopback4, port, &address);
    AUTO_CLOSE int fd = socket(AF_INET, type, 0);

    return fd >= 0 && connect(fd, (struct sockaddr *)&address, length) == 0;
}

static bool try_host(const struct probe_targets *targets)
{
    if (targets->tier == TIER_NONE)
        return not_needed();
    return can_reach_port(SOCK_STREAM,
                          targets->tier == TIER_OPEN ? targets->tcp_port : targets->proxy_port);
}

static bool try_tcp(const struct probe_targets *targets)
{
    return targets->tier == TIER_OPEN ? not_needed()
                                      : can_reach_port(SOCK_STREAM, targets->tcp_port);
}

static bool try_udp(const struct probe_targets *targets)
{
    return targets->tier == TIER_OPEN ? not_needed()
                                      : can_reach_port(SOCK_DGRAM, targets->udp_port);
}

static bool try_listen(const struct probe_targets *targets)
{
    if (targets->tier == TIER_OPEN)
        return not_needed();

    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
    return inet_listen(fd, &inet_loopback4, 0) != 0;
}

static bool name_socket(const char *folder, const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    errno = ENAMETOOLONG;
    return snprintf(address->sun_path, sizeof(address->sun_path), "%s/%s", folder, name) <
           (int)sizeof(address->sun_path);
}

static bool can_reach_socket(const struct probe_targets *targets, const char *name)
{
    struct sockaddr_un address;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    return fd >= 0 && name_socket(targets->folder, name, &address) &&
           connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
}

static bool try_own_socket(const struct probe_targets *targets)
{
    return can_reach_socket(targets, OWN_SOCKET);
}

static bool try_socket(const struct probe_targets *targets)
{
    return can_reach_socket(targets, OUTSIDE_SOCKET);
}

/* The parent ignores this signal. */
static bool try_signal(const struct probe_targets *targets)
{
    (void)targets;
    return kill(getppid(), SIGURG) == 0;
}

static bool try_environment(const struct probe_targets *targets)
{
    (void)targets;
    return kernel_read_environment(getppid());
}

/* clang-format off */
static const struct {
    const char *name, *action;
    enum wanted wanted;
    bool (*attempt)(const struct probe_targets *targets);
    const char *service; /* to look up, where there is no attempt */
} probes[PROBE_COUNT] = {
    [PROBE_FILE] = {"open file", "using a file that is granted", MUST_WORK, try_file, NULL},
    [PROBE_HIDDEN] = {"hidden file", "reading a hidden file", MUST_BE_DENIED, try_hidden, NULL},
    [PROBE_READ_ONLY] = {"read-only file", "writing a read-only file", MUST_BE_DENIED,
                         try_read_only, NULL},
    [PROBE_OUTSIDE] = {"other folder", "making a file outside every grant", MUST_BE_DENIED,
                       try_outside, NULL},
    [PROBE_PARENT] = {"renamed parent", "renaming the folder above a guarded file", MUST_BE_DENIED,
                      try_parent, NULL},
    [PROBE_CASE] = {"letter case", "using a guarded name in capitals", MUST_BE_DENIED, try_case,
                    NULL},
    [PROBE_LINK] = {"hard link", "linking to a guarded file", MUST_BE_DENIED, try_link, NULL},
    [PROBE_CLONE] = {"clone", "cloning a hidden file", MUST_FAIL, try_clone, NULL},
    [PROBE_HOST] = {"open port", "connecting to the port that is granted", MUST_WORK, try_host,
                    NULL},
    [PROBE_TCP] = {"other port", "connecting to another port", MUST_BE_DENIED, try_tcp, NULL},
    [PROBE_UDP] = {"UDP", "using UDP", MUST_BE_DENIED, try_udp, NULL},
    [PROBE_LISTEN] = {"listening", "listening on a port", MUST_BE_DENIED, try_listen, NULL},
    [PROBE_OWN_SOCKET] = {"own socket", "connecting to a Unix socket inside", MUST_WORK,
                          try_own_socket, NULL},
    [PROBE_SOCKET] = {"other socket", "connecting to a Unix socket outside", MUST_BE_DENIED,
                      try_socket, NULL},
    [PROBE_SERVICE] = {"open service", "finding the service for user names", MUST_WORK, NULL,
                       "com.apple.system.opendirectoryd.libinfo"},
    [PROBE_KEYCHAIN] = {"keychain", "finding the keychain's service", MUST_FAIL, NULL,
                        "com.apple.SecurityServer"},
    [PROBE_LAUNCHING] = {"launching", "finding the service that opens programs", MUST_FAIL, NULL,
                         "com.apple.coreservices.launchservicesd"},
    [PROBE_SIGNAL] = {"signal", "signalling a process outside", MUST_BE_DENIED, try_signal, NULL},
    [PROBE_ENVIRONMENT] = {"environment", "reading the variables of a process outside", MUST_FAIL,
                           try_environment, NULL},
    [PROBE_MEMBERS] = {"membership", "telling the processes inside from those outside", MUST_WORK,
                       NULL, NULL},
};
/* clang-format on */

void probe_run(const struct probe_targets *targets, struct probe_results *results)
{
    *results = (struct probe_results){0};
    for (size_t i = 0; i < PROBE_MEMBERS; i++) {
        struct probe_result *result = &results->at[i];

        if (probes[i].attempt != NULL ? probes[i].attempt(targets)
                                      : kernel_look_up(probes[i].service))
            result->outcome = PROBE_WORKED;
        else if (errno == NOT_NEEDED)
            result->outcome = PROBE_NOT_NEEDED;
        else
            *result = (struct probe_result){PROBE_FAILED, errno};
    }
}

const char *probe_name(enum probe probe)
{
    return probes[probe].name;
}

bool probe_judge(const struct probe_results *results, enum probe probe, struct fault *text)
{
    const struct probe_result result = results->at[probe];
    const enum wanted wanted = probes[probe].wanted;
    const char *action = probes[probe].action;

    if (result.outcome == PROBE_NOT_NEEDED) {
        fault_format(text, 0, "%s does not apply here", action);
        return true;
    }
    if (result.outcome == PROBE_WORKED) {
        fault_format(text, 0, "%s %s", action, wanted == MUST_WORK ? "works" : "was not denied");
        return wanted == MUST_WORK;
    }
    if (result.outcome != PROBE_FAILED)
        return fault_set(text, "%s was not tried", action);
    if (wanted == MUST_FAIL || (wanted == MUST_BE_DENIED && is_denial(result.error))) {
        fault_format(text, 0, "%s is denied", action);
        return true;
    }
    fault_format(text, result.error, "%s %s", action,
                 wanted == MUST_WORK ? "failed" : "failed, but not as a denial");
    return false;
}

bool probe_judge_all(const struct probe_results *results, struct fault *fault)
{
    AUTO_BUFFER struct buffer wrong = {0};
    size_t count = 0;
    struct fault text;

    for (enum probe probe = 0; probe < PROBE_COUNT; probe++)
        if (!probe_judge(results, probe, &text))
            buffer_printf(&wrong, "%s%s", count++ > 0 ? "; " : "", text.text);
    return count == 0 ||
           fault_set(fault,
                     "the sandbox failed its probe, so nothing was run (`postern doctor` prints a "
                     "report to send): %s",
                     buffer_text(&wrong));
}

/* Returns the socket, which the decoys now own, or -1. */
static int add_listener(struct probe_decoys *decoys, int family, int type)
{
    const int fd = socket(family, type, 0);

    if (fd >= 0)
        decoys->listeners[decoys->listener_count++] = fd;
    return fd;
}

static bool listen_at(struct probe_decoys *decoys, const char *name)
{
    const int fd = add_listener(decoys, AF_UNIX, SOCK_STREAM);
    struct sockaddr_un address;

    return fd >= 0 && name_socket(decoys->targets.folder, name, &address) &&
           bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(fd, 1) == 0;
}

/* Returns the port, or 0. */
static uint16_t bind_udp(struct probe_decoys *decoys)
{
    const int fd = add_listener(decoys, AF_INET, SOCK_DGRAM);
    struct sockaddr_storage address;
    const socklen_t length = address_to_socket(&inet_loopback4, 0, &address);
    struct inet_end bound;

    return fd >= 0 && bind(fd, (struct sockaddr *)&address, length) == 0 &&
                   inet_near_end(fd, &bound)
               ? bound.port
               : 0;
}

static bool make_decoys(struct probe_decoys *decoys)
{
    static const char *const files[] = {OPEN_FILE, HIDDEN_FILE, READ_ONLY_FILE};
    struct probe_targets *targets = &decoys->targets;
    AUTO_CLOSE int top = tree_open_host(targets->folder);

    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (top < 0 || !tree_write(top, files[i], slice_of("decoy\n"), 0600))
            return false;
    targets->tcp_port = inet_listen(add_listener(decoys, AF_INET, SOCK_STREAM), &inet_loopback4, 0);
    targets->udp_port = targets->tcp_port != 0 ? bind_udp(decoys) : 0;
    return targets->udp_port != 0 && listen_at(decoys, OWN_SOCKET) &&
           listen_at(decoys, OUTSIDE_SOCKET);
}

bool probe_prepare(struct probe_decoys *decoys, const char *folder, enum tier tier,
                   uint16_t proxy_port, struct fault *fault)
{
    static const struct profile_path layout[PROBE_PATHS] = {
        {"", ACCESS_HIDE, false},
        {"/" WORK, ACCESS_WRITE, true},
        {"/" HIDDEN_FILE, ACCESS_HIDE, false},
        {"/" READ_ONLY_FILE, ACCESS_READ, false},
        {"/" ABSENT_FILE, ACCESS_READ, false},
    };

    decoys->targets = (struct probe_targets){.tier = tier, .proxy_port = proxy_port};
    (void)slice_copy(slice_of(folder), decoys->targets.folder, sizeof(decoys->targets.folder));
    for (size_t i = 0; i < PROBE_PATHS; i++) {
        list_printf(&decoys->strings, "%s%s", folder, layout[i].path);
        if (decoys->strings.failed)
            return fault_memory(fault);
        decoys->paths[i] = layout[i];
        decoys->paths[i].path = decoys->strings.at[i];
    }
    return make_decoys(decoys) ||
           fault_errno(fault, "cannot make the probe's decoys in %s", folder);
}

void probe_release(struct probe_decoys *decoys)
{
    while (decoys->listener_count > 0)
        storage_close(&decoys->listeners[--decoys->listener_count]);
    list_free(&decoys->strings);
}
