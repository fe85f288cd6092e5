/* Confines the proxy with a Seatbelt profile, and then checks that the profile holds. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/base/storage.h"
#include "proxy/process/confine.h"

/* libSystem has these, but the SDK declares them as deprecated or not at all. */
int sandbox_init_with_parameters(const char *profile, uint64_t flags, const char *const *parameters,
                                 char **error);
void sandbox_free_error(char *error);
int ptrace(int request, pid_t pid, char *address, int data);

enum {
    DENY_ATTACH = 31
};

static const char profile[] =
    "(version 1)\n"
    "(deny default)\n"
    /* A default denial leaves these open. */
    "(deny process-info* file-link file-map-executable)\n"
    "(allow process-info* (target self))\n"
    "(allow signal (target self))\n"
    /* Carrying bytes. The only Unix socket is the resolver's: another could run programs. */
    "(allow network-inbound (local ip))\n"
    "(allow network-outbound (remote ip) (literal \"/private/var/run/mDNSResponder\"))\n"
    /* getaddrinfo reads its settings, loads modules, and asks the kernel how to sort addresses. */
    "(allow file-read* file-map-executable (subpath \"/usr/lib\") (subpath \"/System/Library\")\n"
    "    (subpath \"/System/Volumes/Preboot/Cryptexes\"))\n"
    "(allow file-read* (subpath \"/private/etc\") (literal \"/private/var/run/resolv.conf\"))\n"
    "(allow file-read-metadata (literal \"/\") (literal \"/etc\") (literal \"/var\")\n"
    "    (literal \"/private\") (literal \"/private/var\") (literal \"/private/var/run\")\n"
    "    (literal \"/private/var/run/mDNSResponder\"))\n"
    "(allow mach-lookup (global-name \"com.apple.dnssd.service\")\n"
    "    (global-name \"com.apple.system.opendirectoryd.libinfo\")\n"
    "    (global-name \"com.apple.system.notification_center\")\n"
    "    (global-name \"com.apple.SystemConfiguration.DNSConfiguration\"))\n"
    "(allow ipc-posix-shm-read-data (ipc-posix-name \"apple.shm.notification_center\"))\n"
    "(allow system-socket (socket-domain AF_ROUTE)\n"
    "    (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))\n"
    "(allow network-outbound (control-name \"com.apple.netsrc\"))\n"
    /* The number of cores, and this host's own addresses. */
    "(allow sysctl-read (sysctl-name-prefix \"hw.\") (sysctl-name-prefix \"net.routetable.\"))\n";

const char *confine_shortfall(void)
{
    return NULL;
}

static bool can_open(const char *path, int flags)
{
    AUTO_CLOSE int fd = open(path, flags | O_CLOEXEC);

    return fd >= 0;
}

static bool can_fork(void)
{
    const pid_t child = fork();

    if (child == 0)
        _exit(0);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return child > 0;
}

/* Each of these works for every user outside a sandbox. NULL if all are refused. */
static const char *find_leak(void)
{
    if (can_open("/Users", O_RDONLY))
        return "list /Users";
    if (can_open("/dev/null", O_WRONLY))
        return "open a file for writing";
    if (kill(getppid(), 0) == 0)
        return "signal another process";
    return can_fork() ? "start a process" : NULL;
}

bool confine_restrict(struct fault *fault)
{
    static const char *const no_parameters[] = {NULL};
    char *error = NULL;

    if (ptrace(DENY_ATTACH, 0, NULL, 0) != 0)
        return fault_errno(fault, "cannot confine the proxy: barring debuggers");
    if (sandbox_init_with_parameters(profile, 0, no_parameters, &error) != 0) {
        fault_format(fault, 0,
                     "cannot confine the proxy: Seatbelt: %s; macOS allows no sandbox inside "
                     "another, so start postern outside any",
                     error != NULL ? error : "no reason given");
        sandbox_free_error(error);
        return false;
    }

    const char *leak = find_leak();
    return leak == NULL ||
           fault_set(fault,
                     "cannot confine the proxy: under its Seatbelt profile it can still %s; "
                     "report this with the output of sw_vers",
                     leak);
}
