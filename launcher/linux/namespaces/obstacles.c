#include "launcher/linux/namespaces/obstacles.h"

#include <errno.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "launcher/linux/process/children.h"
#include "launcher/linux/process/procfs.h"
#include "logs/inside.h"
#include "policy/base/storage.h"

enum {
    SETTING_MAX = 256
};

/* clang-format off */
#define QUOTA(kind) {"/proc/sys/user/max_" kind "_namespaces", \
                     "sudo sysctl user.max_" kind "_namespaces=16384"}
#define INSTALLED(prefix) {prefix "/share/postern/apparmor/postern", \
    "sudo cp " prefix "/share/postern/apparmor/postern /etc/apparmor.d/ && " \
    "sudo apparmor_parser -r /etc/apparmor.d/postern"}
/* clang-format on */

struct remedy {
    const char *path, *fix;
};

static const struct remedy quotas[] = {QUOTA("user"), QUOTA("mnt"), QUOTA("pid"),
                                       QUOTA("ipc"),  QUOTA("uts"), QUOTA("net")};
static const struct remedy profiles[] = {INSTALLED("/usr"), INSTALLED("/usr/local")};

static bool reads(const char *path, const char *value)
{
    AUTO_BUFFER struct buffer text = {0};
    struct fault unused;

    return storage_read(path, SETTING_MAX, &text, &unused) && slice_is(buffer_slice(&text), value);
}

static const char *blame(struct fault *lack, const char *cause, const char *fix)
{
    fault_format(lack, 0, "%s; %s", lack->text, cause);
    return fix;
}

static const char *explain_quota(struct fault *lack)
{
    for (size_t i = 0; i < COUNT_OF(quotas); i++)
        if (reads(quotas[i].path, "0\n"))
            return blame(lack, "their quota is 0", quotas[i].fix);
    return blame(lack, "their quota is used up, here or outside this container",
                 "end other sandboxes and containers, or raise the numbers in /proc/sys/user");
}

/* The profile applies to two paths only, and a static binary comes without its file. */
static const char *profile_fix(void)
{
    char program[PATH_MAX];

    if (!procfs_read_link("/proc/self/exe", program) ||
        (strcmp(program, "/usr/bin/postern") != 0 &&
         strcmp(program, "/usr/local/bin/postern") != 0))
        return "install postern's .deb, or put this program at /usr/local/bin/postern and ask it "
               "again there: its AppArmor profile must name a path that only root can write";
    for (size_t i = 0; i < COUNT_OF(profiles); i++)
        if (access(profiles[i].path, R_OK) == 0)
            return profiles[i].fix;
    return "echo 'abi <abi/4.0>, profile postern /usr/{,local/}bin/postern flags=(unconfined) "
           "{ userns, }' | sudo tee /etc/apparmor.d/postern && sudo apparmor_parser -r "
           "/etc/apparmor.d/postern";
}

/* Names the AppArmor profile that is enforced on this process, if there is one. */
static bool blame_own_profile(struct fault *lack)
{
    static const char mode[] = " (enforce)\n";
    AUTO_BUFFER struct buffer label = {0};
    struct fault unused;

    if (!storage_read("/proc/self/attr/apparmor/current", SETTING_MAX, &label, &unused) ||
        !slice_ends(buffer_slice(&label), mode))
        return false;
    fault_format(lack, 0, "%s; the AppArmor profile %.*s confines postern", lack->text,
                 (int)(label.length - strlen(mode)), label.at);
    return true;
}

static bool do_nothing(const void *context, struct fault *fault)
{
    (void)context;
    (void)fault;
    return true;
}

static const char *blame_filter(struct fault *lack)
{
    return blame(lack, "a seccomp filter is in force",
                 "in Docker, start the container with --security-opt seccomp=unconfined "
                 "--security-opt apparmor=unconfined --security-opt systempaths=unconfined; in a "
                 "systemd unit, remove RestrictNamespaces= and SystemCallFilter=");
}

/*
 * Several obstacles may be there at once, and a container shows its host's settings. The step that
 * failed tells them apart: Docker's filter refuses to make the namespace, while Ubuntu's AppArmor
 * lets it be made and refuses what is then done in it.
 */
const char *obstacles_explain(int error, struct fault *lack)
{
    const bool is_filtered = prctl(PR_GET_SECCOMP) != 0;
    struct fault unused;

    if (inside_sandbox())
        return blame(lack, "this is a sandbox of postern's", "run postern outside this sandbox");
    if (error == ENOSPC)
        return explain_quota(lack);
    if (!children_try(CLONE_NEWUSER, do_nothing, NULL, &unused)) {
        if (geteuid() != 0 && reads("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
            return blame(lack, "they are switched off for ordinary users",
                         "sudo sysctl kernel.unprivileged_userns_clone=1");
        if (is_filtered)
            return blame_filter(lack);
    }
    if (blame_own_profile(lack))
        return "start postern from outside that profile; in Docker, add --security-opt "
               "apparmor=unconfined";
    if (reads("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        return blame(lack, "AppArmor restricts them for programs with no profile", profile_fix());
    return is_filtered ? blame_filter(lack)
                       : "use Linux 5.12 or later with CONFIG_USER_NS, outside a chroot";
}
