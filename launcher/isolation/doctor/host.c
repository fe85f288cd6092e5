#include "launcher/isolation/doctor/host.h"

#include <sys/prctl.h>

#include "launcher/isolation/backend.h"
#include "launcher/isolation/broker/broker.h"
#include "launcher/isolation/guards/landlock.h"
#include "logs/inside.h"
#include "policy/config/storage.h"

enum {
    SETTING_MAX = 64
};

/* The kernel settings that keep user namespaces from ordinary users. */
static const struct {
    const char *path, *value, *fix;
} obstacles[] = {
    {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n",
     "copy contrib/apparmor/postern to /etc/apparmor.d/ and run: sudo apparmor_parser -r "
     "/etc/apparmor.d/postern"},
    {"/proc/sys/kernel/unprivileged_userns_clone", "0\n",
     "sudo sysctl kernel.unprivileged_userns_clone=1"},
    {"/proc/sys/user/max_user_namespaces", "0\n", "sudo sysctl user.max_user_namespaces=16384"},
    {"/proc/sys/user/max_net_namespaces", "0\n", "sudo sysctl user.max_net_namespaces=16384"},
};

static const char *namespaces_fix(void)
{
    if (inside_sandbox())
        return "run postern outside this sandbox";
    for (size_t i = 0; i < COUNT_OF(obstacles); i++) {
        AUTO_BUFFER struct buffer value = {0};
        struct fault unused;

        if (storage_read(obstacles[i].path, SETTING_MAX, &value, &unused) &&
            slice_is(buffer_slice(&value), obstacles[i].value))
            return obstacles[i].fix;
    }
    if (prctl(PR_GET_SECCOMP) != 0)
        return "a seccomp filter is in force; in Docker, start the container with --security-opt "
               "seccomp=unconfined --security-opt apparmor=unconfined --security-opt "
               "systempaths=unconfined";
    return "use Linux 5.12 or later with CONFIG_USER_NS, outside a chroot";
}

static void examine_landlock(struct chart *chart)
{
    const int abi = landlock_abi();

    if (abi < LANDLOCK_ABI_REFER)
        chart_add(chart, "landlock", GRADE_WEAKER,
                  "use Linux 5.19 or later, with landlock in the lsm= boot option",
                  "%s: with namespaces, named pipes of processes outside stay writable",
                  abi == 0 ? "not available, so the proxy process can read your files"
                           : "ABI 1, which only the fallback uses");
    else
        chart_add(chart, "landlock", GRADE_OK, NULL, "ABI %d", abi);
}

void host_examine(struct chart *chart)
{
    struct fault lack;

    if (backend_namespaces.probe(&lack))
        chart_add(chart, "namespaces", GRADE_OK, NULL, "user, mount, PID, IPC, UTS and network");
    else
        chart_add(chart, "namespaces", GRADE_WEAKER, namespaces_fix(), "%s", lack.text);
    examine_landlock(chart);
    if (broker_is_possible(false, &lack))
        chart_add(chart, "broker", GRADE_OK, NULL, "seccomp notification is available");
    else
        chart_add(chart, "broker", GRADE_WEAKER,
                  "run postern outside any other sandbox; on WSL, set networkingMode=nat in "
                  ".wslconfig",
                  "%s", lack.text);
}
