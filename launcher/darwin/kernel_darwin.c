#include "launcher/darwin/kernel.h"

#include <errno.h>
#include <libproc.h>
#include <mach/mach.h>
#include <mach/mach_time.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/clonefile.h>
#include <sys/resource.h>
#include <sys/sysctl.h>
#include <sys/utsname.h>
#include <unistd.h>

/* libSystem exports these, but no header that every SDK has declares them. */
int sandbox_init_with_parameters(const char *profile, uint64_t flags, char *const *parameters,
                                 char **error);
void sandbox_free_error(char *error);
int sandbox_check(pid_t process, const char *operation, int filter, ...);
extern const int SANDBOX_CHECK_NO_REPORT;
kern_return_t bootstrap_look_up(mach_port_t bootstrap, const char *name, mach_port_t *service);

enum {
    FILTER_NONE = 0,
    FILTER_GLOBAL_NAME = 2,
    PROCESSES_AT_FIRST = 1024,
    PROCESSES_MAX = 1 << 17, /* more than there are ids */
    NS_PER_MS = 1000000,
    VERSION_SIZE = 32,
};

bool kernel_confine(const char *profile, char *const *parameters, struct fault *fault)
{
    char *error = NULL;

    if (sandbox_init_with_parameters(profile, 0, parameters, &error) == 0)
        return true;
    fault_format(fault, 0, "%s", error != NULL ? error : "no reason was given");
    if (error != NULL)
        sandbox_free_error(error);
    return false;
}

bool kernel_may_look_up(pid_t process, const char *name)
{
    return sandbox_check(process, "mach-lookup", FILTER_GLOBAL_NAME | SANDBOX_CHECK_NO_REPORT,
                         name) == 0;
}

bool kernel_may_create_jobs(void)
{
    return sandbox_check(getpid(), "job-creation", FILTER_NONE | SANDBOX_CHECK_NO_REPORT) == 0;
}

/* It only asks launchd for the port. No message goes to the service. */
bool kernel_look_up(const char *name)
{
    mach_port_t service = MACH_PORT_NULL;

    if (bootstrap_look_up(bootstrap_port, name, &service) != KERN_SUCCESS) {
        errno = EPERM;
        return false;
    }
    (void)mach_port_deallocate(mach_task_self(), service);
    return true;
}

bool kernel_clone_file(const char *from, const char *to)
{
    return clonefile(from, to, 0) == 0;
}

/* Asking only for the size takes the same permission, and copies no secret into the caller. */
bool kernel_read_environment(pid_t process)
{
    int name[] = {CTL_KERN, KERN_PROCARGS2, process};
    size_t size = 0;

    return sysctl(name, COUNT_OF(name), NULL, &size, NULL, 0) == 0;
}

/* A list that fills the buffer may have been cut short. */
bool kernel_list_processes(struct kernel_processes *processes)
{
    for (size_t room = processes->capacity > 0 ? processes->capacity : PROCESSES_AT_FIRST;
         room <= PROCESSES_MAX; room *= 2) {
        pid_t *at = realloc(processes->at, room * sizeof(*at));

        if (at == NULL)
            return false;
        *processes = (struct kernel_processes){.at = at, .capacity = room};

        const int bytes = proc_listpids(PROC_UID_ONLY, geteuid(), at, (int)(room * sizeof(*at)));
        if (bytes <= 0)
            return false;
        processes->count = (size_t)bytes / sizeof(*at);
        if (processes->count < room)
            return true;
    }
    errno = EOVERFLOW;
    return false;
}

uint64_t kernel_count_processes(void)
{
    struct kernel_processes processes = {0};
    const size_t count = kernel_list_processes(&processes) ? processes.count : 0;

    free(processes.at);
    return count;
}

/* Times come in ticks of the Mach clock, which are nanoseconds only on Intel. */
bool kernel_read_usage(pid_t process, struct kernel_usage *usage)
{
    struct rusage_info_v2 info;
    mach_timebase_info_data_t tick;

    if (proc_pid_rusage(process, RUSAGE_INFO_V2, (rusage_info_t *)&info) != 0 ||
        mach_timebase_info(&tick) != KERN_SUCCESS || tick.denom == 0)
        return false;

    const uint64_t ticks = info.ri_user_time + info.ri_system_time + info.ri_child_user_time +
                           info.ri_child_system_time;
    *usage = (struct kernel_usage){.cpu_ms = ticks / tick.denom * tick.numer / NS_PER_MS,
                                   .memory_bytes = info.ri_phys_footprint};
    return true;
}

void kernel_process_name(pid_t process, char name[RECORD_NAME_SIZE])
{
    char given[2 * MAXCOMLEN + 1] = "";

    (void)proc_name(process, given, sizeof(given) - 1);
    (void)slice_copy(slice_of(given), name, RECORD_NAME_SIZE);
}

static struct address address_of(const struct in_sockinfo *ends, bool is_far)
{
    struct address address = {{[10] = 0xff, 0xff}};

    if (ends->insi_vflag & INI_IPV4)
        memcpy(address.bytes + sizeof(address.bytes) - sizeof(struct in_addr),
               is_far ? &ends->insi_faddr.ina_46.i46a_addr4 : &ends->insi_laddr.ina_46.i46a_addr4,
               sizeof(struct in_addr));
    else
        memcpy(address.bytes, is_far ? &ends->insi_faddr.ina_6 : &ends->insi_laddr.ina_6,
               sizeof(address.bytes));
    return address;
}

static void visit_socket(pid_t process, int fd, kernel_socket_visitor *visit, void *context)
{
    struct socket_fdinfo info;
    const struct tcp_sockinfo *tcp = &info.psi.soi_proto.pri_tcp;

    if (proc_pidfdinfo(process, fd, PROC_PIDFDSOCKETINFO, &info, sizeof(info)) !=
            (int)sizeof(info) ||
        info.psi.soi_kind != SOCKINFO_TCP)
        return;

    const struct socket_ends ends = {
        .from = address_of(&tcp->tcpsi_ini, false),
        .to = address_of(&tcp->tcpsi_ini, true),
        .from_port = ntohs((uint16_t)tcp->tcpsi_ini.insi_lport),
        .to_port = ntohs((uint16_t)tcp->tcpsi_ini.insi_fport),
        .protocol = IPPROTO_TCP,
    };
    visit(context, &ends, tcp->tcpsi_state == TSI_S_LISTEN);
}

void kernel_each_socket(pid_t process, kernel_socket_visitor *visit, void *context)
{
    const int room = proc_pidinfo(process, PROC_PIDLISTFDS, 0, NULL, 0);
    struct proc_fdinfo *fds = room > 0 ? malloc((size_t)room) : NULL;
    const int bytes = fds != NULL ? proc_pidinfo(process, PROC_PIDLISTFDS, 0, fds, room) : 0;

    for (size_t i = 0; bytes > 0 && i < (size_t)bytes / sizeof(*fds); i++)
        if (fds[i].proc_fdtype == PROX_FDTYPE_SOCKET)
            visit_socket(process, fds[i].proc_fd, visit, context);
    free(fds);
}

void kernel_user_folders(struct list *folders)
{
    static const int names[] = {_CS_DARWIN_USER_TEMP_DIR, _CS_DARWIN_USER_CACHE_DIR};
    char given[PATH_MAX], real[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const size_t size = confstr(names[i], given, sizeof(given));

        if (size > 0 && size <= sizeof(given) && realpath(given, real) != NULL)
            list_add(folders, slice_of(real));
    }
}

void kernel_describe(struct fault *text)
{
    char version[VERSION_SIZE] = "";
    size_t size = sizeof(version) - 1;
    struct utsname system = {0};

    (void)sysctlbyname("kern.osproductversion", version, &size, NULL, 0);
    (void)uname(&system);
    fault_format(text, 0, "macOS %s (Darwin %s) on %s", version, system.release, system.machine);
}
