#include "launcher/windows/probe/trial.h"

#include <poll.h>
#include <sys/socket.h>

#include "launcher/backend/inet.h"
#include "launcher/windows/files/marks.h"
#include "launcher/windows/probe/checks.h"
#include "policy/base/clock.h"
#include "policy/base/pack.h"
#include "policy/base/storage.h"

enum {
    PATIENCE_MS = 30000 /* a virus scanner may look at the new copy of postern first */
};

struct trial {
    const struct trial_request *request;
    struct checks_setting setting;
    struct plan grants, guards;
    struct list *failures;
};

/* With modes that inherit their permissions, as the user's files do. */
static bool make_decoys(const char *trial, struct fault *fault)
{
    static const char *const folders[] = {".",
                                          CHECKS_OUTSIDE,
                                          CHECKS_WRITABLE,
                                          CHECKS_HIDDEN,
                                          CHECKS_WRITABLE "/pinned",
                                          CHECKS_PROTECTED};
    char folder[PATH_MAX], path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const bool is_made = path_join(folder, trial, folders[i]) &&
                             mkdir(i == 0 ? trial : folder, ACCESSPERMS) == 0 &&
                             path_join(path, folder, CHECKS_FILE);
        AUTO_CLOSE int file = is_made ? open(path, O_WRONLY | O_CREAT, DEFFILEMODE) : -1;
        if (file < 0)
            return fault_errno(fault, "cannot make decoys in %s", trial);
    }
    return true;
}

static void add_step(struct plan *plan, const char *folder, const char *name, enum mark mark)
{
    char path[PATH_MAX];

    if (path_join(path, folder, name))
        plan_add(plan, path, mark, true);
    else
        plan->failed = true;
}

/* The guarded decoys are granted too, so that it takes a denial that works to guard them. */
static bool mark_decoys(struct trial *trial, struct fault *fault)
{
    const struct acl_sids *sids = &trial->request->identity->sids;
    const char *folder = trial->setting.folder;

    plan_add(&trial->grants, trial->request->program, MARK_READ, true);
    add_step(&trial->grants, folder, CHECKS_WRITABLE, MARK_WRITE);
    add_step(&trial->guards, folder, CHECKS_HIDDEN, MARK_HIDE);
    add_step(&trial->guards, folder, CHECKS_PROTECTED, MARK_PROTECT);
    add_step(&trial->guards, folder, CHECKS_WRITABLE "/pinned", MARK_PIN);
    plan_sort(&trial->grants);
    plan_sort(&trial->guards);
    if (trial->grants.failed || trial->guards.failed)
        return fault_set(fault, "out of memory, or the path of the state folder is too long");
    return marks_apply(&trial->grants, sids, trial->failures, fault) &&
           marks_apply(&trial->guards, sids, trial->failures, fault);
}

static bool await_probe(const struct order_process *probe, struct fault *fault)
{
    DWORD code;

    if (WaitForSingleObject(probe->process, (DWORD)clock_limit("TRIAL", PATIENCE_MS)) !=
        WAIT_OBJECT_0)
        return fault_set(fault, "the probe did not finish in %d s", PATIENCE_MS / 1000);
    if (!GetExitCodeProcess(probe->process, &code))
        return handle_fail(fault, "cannot tell how the probe ended");
    return code == STATUS_OK ||
           fault_set(fault, "the probe cannot run in the sandbox: it ended with code 0x%lx", code);
}

static bool run_probe(struct trial *trial, struct fault *fault)
{
    const struct trial_request *request = trial->request;
    __attribute__((cleanup(order_release))) struct order_process probe = {0};
    AUTO_HANDLE HANDLE job = job_object_new(&trial->setting.limits, fault);
    AUTO_BUFFER struct buffer packed = {0};
    struct order order = {.kind = ORDER_PROBE};

    (void)slice_copy(slice_of(request->proxy_pipe), order.proxy_pipe, sizeof(order.proxy_pipe));
    pack_add_value(&packed, &trial->setting, sizeof(trial->setting));
    if (job == NULL || (packed.failed && !fault_memory(fault)))
        return false;

    const struct order_request start = {.identity = request->identity,
                                        .job = job,
                                        .program = request->program,
                                        .order = &order,
                                        .packed = buffer_slice(&packed)};
    const bool has_run = order_start(&start, &probe, fault) && await_probe(&probe, fault);
    if (has_run)
        checks_list_failures(&trial->setting, probe.answer->passed, trial->failures);
    if (has_run && !job_object_has(job, &trial->setting.limits))
        list_add(trial->failures, slice_of("a job does not keep its limits"));
    job_object_empty(job);
    return has_run;
}

static bool read_decoys(const char *folder, struct buffer *permissions, struct fault *fault)
{
    char path[PATH_MAX];

    return (path_join(path, folder, CHECKS_PROTECTED) && marks_read(path, permissions) &&
            path_join(path, folder, CHECKS_PROTECTED "/" CHECKS_FILE) &&
            marks_read(path, permissions)) ||
           fault_errno(fault, "cannot read the permissions of a decoy in %s", folder);
}

/* The user's files are edited only on a host where that can be undone exactly. */
static bool try_files(struct trial *trial, struct fault *fault)
{
    AUTO_BUFFER struct buffer before = {0}, after = {0};
    const char *folder = trial->setting.folder;

    if (!make_decoys(folder, fault) || !read_decoys(folder, &before, fault) ||
        !mark_decoys(trial, fault) || !run_probe(trial, fault) ||
        !marks_revoke(&trial->grants, &trial->request->identity->sids, fault) ||
        !read_decoys(folder, &after, fault))
        return false;
    if (before.length != after.length || memcmp(before.at, after.at, after.length) != 0)
        list_add(trial->failures, slice_of("permissions do not come back as they were"));
    return true;
}

bool trial_run(const struct trial_request *request, struct list *failures, struct fault *fault)
{
    const struct job_limits *limits = request->limits;
    AUTO_CLOSE int decoy = socket(AF_INET, SOCK_STREAM, 0);
    struct trial trial = {
        .request = request,
        .failures = failures,
        .setting = {.supervisor = GetCurrentProcessId(),
                    .decoy_port = inet_listen(decoy, &inet_loopback4, 0),
                    .needs_container = request->needs_container,
                    .limits = {.cpu_ms = limits->cpu_ms != 0 ? PATIENCE_MS : 0,
                               .memory_bytes = limits->memory_bytes != 0 ? CHECKS_MEMORY_BYTES : 0,
                               .processes = limits->processes != 0}},
    };

    if (trial.setting.decoy_port == 0)
        return fault_errno(fault, "cannot listen for the trial");
    if (!path_join(trial.setting.folder, request->folder, "trial") ||
        !slice_copy(slice_of(request->program), trial.setting.program, PATH_MAX))
        return fault_set(fault, "the path of the state folder is too long");

    const bool has_run = try_files(&trial, fault);
    struct pollfd waiting = {.fd = decoy, .events = POLLIN};
    if (has_run && poll(&waiting, 1, 0) != 0 && !list_has(failures, CHECKS_DECOY_REACHED))
        list_add(failures, slice_of(CHECKS_DECOY_REACHED));
    plan_free(&trial.grants);
    plan_free(&trial.guards);
    return has_run && (!failures->failed || fault_memory(fault));
}
