/* Says what keeps each promise on macOS, and tries Seatbelt by itself for `postern doctor`. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/backend/inet.h"
#include "launcher/darwin/command.h"
#include "launcher/darwin/running.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

#define REPORT_IT "do not rely on postern on this Mac, and send this report as a bug"

enum {
    TRIAL_PATIENCE_MS = 5000,
    TRIAL_PAUSE_US = 10000,
    TRIAL_PROCESSES = 2,
};

static struct finding graded(enum grade grade, const char *detail, const char *fix)
{
    struct finding finding = {.grade = grade, .fix = fix};

    fault_format(&finding.detail, 0, "%s", detail);
    return finding;
}

void sandbox_describe(const struct sandbox *sandbox, struct finding findings[PROMISE_COUNT])
{
    const struct launch *launch = &sandbox->launch;

    findings[PROMISE_ISOLATION] = graded(GRADE_OK, "seatbelt", NULL);
    findings[PROMISE_NETWORK] =
        launch->direct.count == 0
            ? graded(GRADE_OK, "the proxy is the only route, with a token for each run", NULL)
            : graded(GRADE_WEAKER,
                     "the proxy is the only route but for the allowed ports of localhost, which "
                     "are reached directly and not logged",
                     NULL);
    findings[PROMISE_TRANSPARENT] =
        graded(GRADE_WEAKER, "macOS has none, and no DNS: clients need the proxy variables", NULL);
    findings[PROMISE_SOCKETS] = graded(
        GRADE_OK, "those outside are unreachable; those inside work in TMPDIR and home", NULL);
    findings[PROMISE_PRIVILEGES] =
        graded(GRADE_OK, "no setuid program, no keychain, no way to start a program outside", NULL);
    findings[PROMISE_PROCESSES] = graded(
        GRADE_WEAKER, "those outside cannot be signalled or read, but their names show", NULL);
    findings[PROMISE_HIDING] = graded(GRADE_OK, "by the profile", NULL);
    findings[PROMISE_LIMITS] =
        graded(launch->request.policy->limits[LIMIT_MEMORY].amount != 0 ? GRADE_WEAKER : GRADE_OK,
               "rlimits; memory and CPU time are summed ten times a second, and can pass the limit "
               "between",
               NULL);
}

bool sandbox_leaves_privilege(void)
{
    return geteuid() == 0 || kernel_may_create_jobs();
}

/* A sandbox that no policy shapes: it reads the system, and has the probe's decoys. */
struct trial {
    void (*report)(void *context, const char *name, const struct finding *finding);
    void *context;
    char folder[PATH_MAX];
    int front, nothing;
    struct members members;
    struct probe_decoys decoys;
    struct profile profile;
    struct exec_plan plan;
    struct command_process command;
};

static void report_row(const struct trial *trial, const char *name, bool holds, const char *detail)
{
    const struct finding finding =
        graded(holds ? GRADE_OK : GRADE_FAILED, detail, holds ? NULL : REPORT_IT);

    trial->report(trial->context, name, &finding);
}

static bool build_profile(struct trial *trial, const uint16_t *port, struct fault *fault)
{
    const struct policy policy = {.network.tier = TIER_PROXY_ONLY};
    const struct manifest manifest = {0};
    struct entry root = {.path = "/", .access = ACCESS_READ, .type = S_IFDIR};
    const struct view view = {
        .policy = &policy, .manifest = &manifest, .entries = &root, .count = 1};
    const struct profile_request request = {
        .view = &view,
        .own = trial->decoys.paths,
        .own_count = PROBE_PATHS,
        .reachable = {port, 1},
        .mark = trial->members.allowed,
    };

    return profile_build(&trial->profile, &request, fault);
}

static bool make_folder(struct trial *trial, struct fault *fault)
{
    char base[PATH_MAX], path[PATH_MAX];

    if (realpath("/tmp", base) == NULL || !path_join(path, base, "postern-XXXXXX") ||
        mkdtemp(path) == NULL)
        return fault_errno(fault, "cannot make a folder in /tmp for the trial");
    memcpy(trial->folder, path, sizeof(path));
    return true;
}

/* With job control on, the shell puts its child in another group. Only its profile then tells. */
static bool prepare(struct trial *trial, struct fault *fault)
{
    static const char *const words[] = {"/bin/bash", "-c", "set -m; /bin/sleep 30 & wait"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        list_add(&trial->plan.words, slice_of(words[i]));
    list_add(&trial->plan.variables, slice_of("PATH=/usr/bin:/bin"));
    if (trial->plan.words.failed || trial->plan.variables.failed)
        return fault_memory(fault);
    trial->nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    trial->front = fd_socket(AF_INET, SOCK_STREAM);

    const uint16_t port = inet_listen(trial->front, &inet_loopback4, 0);
    if (port == 0 || trial->nothing < 0)
        return fault_errno(fault, "cannot listen for the trial");
    return make_folder(trial, fault) && members_choose_names(&trial->members, fault) &&
           probe_prepare(&trial->decoys, trial->folder, TIER_PROXY_ONLY, port, fault) &&
           build_profile(trial, &port, fault);
}

static bool try_probes(struct trial *trial)
{
    const struct command_order order = {
        .profile = &trial->profile,
        .targets = &trial->decoys.targets,
        .members = &trial->members,
        .plan = &trial->plan,
        .folder = "/",
        .streams = {trial->nothing, trial->nothing, trial->nothing},
        .starter = -1,
    };
    struct probe_results results;
    struct fault text;

    if (!command_spawn(&trial->command, &order, &results, &text)) {
        report_row(trial, "seatbelt", false, text.text);
        return false;
    }
    report_row(trial, "seatbelt", true, "it takes a profile");
    for (enum probe probe = 0; probe < PROBE_COUNT; probe++) {
        const bool is_right = probe_judge(&results, probe, &text);

        report_row(trial, probe_name(probe), is_right, text.text);
    }
    return probe_judge(&results, PROBE_MEMBERS, &text);
}

static bool has_members(const struct trial *trial, size_t wanted)
{
    struct kernel_processes inside = {0};
    const bool has_them = members_list(&trial->members, &inside) && inside.count == wanted;

    free(inside.at);
    return has_them;
}

static bool await_members(const struct trial *trial, struct fault *fault)
{
    const int64_t deadline = clock_now_ms() + clock_limit("TRIAL", TRIAL_PATIENCE_MS);

    while (!has_members(trial, TRIAL_PROCESSES)) {
        if (command_failed(&trial->command, fault))
            return false;
        if (clock_now_ms() >= deadline)
            return fault_set(fault, "a shell inside did not start its child");
        (void)usleep(TRIAL_PAUSE_US);
    }
    return true;
}

static void try_processes(const struct trial *trial)
{
    struct kernel_usage usage;
    struct fault fault;
    uint64_t count;

    if (!command_start(&trial->command, &fault) || !await_members(trial, &fault)) {
        report_row(trial, "programs", false, fault.text);
        (void)members_end(&trial->members, &count);
        return;
    }
    report_row(trial, "programs", true, "a shell inside starts another program");

    const bool is_measured = members_usage(&trial->members, &usage) && usage.memory_bytes > 0;
    report_row(trial, "watcher", is_measured,
               is_measured ? "the memory of the processes inside can be read"
                           : "the memory of the processes inside cannot be read");

    const bool have_ended = members_end(&trial->members, &count) && has_members(trial, 0);
    report_row(trial, "clean end", have_ended,
               have_ended ? "a process that has left its group ends with the run"
                          : "a process inside outlived the run");
}

void sandbox_examine_host(void (*report)(void *context, const char *name,
                                         const struct finding *finding),
                          void *context)
{
    struct trial trial = {.report = report,
                          .context = context,
                          .front = -1,
                          .nothing = -1,
                          .plan.terminal = -1,
                          .command.socket = -1};
    struct fault text;
    uint64_t size = 0;

    kernel_describe(&text);
    fault_format(&text, 0, PACKAGE_STRING ", %s", text.text);
    report_row(&trial, "system", true, text.text);
    if (!prepare(&trial, &text))
        report_row(&trial, "seatbelt", false, text.text);
    else if (try_probes(&trial))
        try_processes(&trial);
    command_discard(&trial.command);
    probe_release(&trial.decoys);
    profile_free(&trial.profile);
    exec_release(&trial.plan);
    storage_close(&trial.front);
    storage_close(&trial.nothing);
    if (trial.folder[0] != '\0')
        (void)tree_remove(AT_FDCWD, trial.folder, &size);
}
