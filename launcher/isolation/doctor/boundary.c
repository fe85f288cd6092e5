#include "launcher/isolation/doctor/boundary.h"

#include "launcher/isolation/doctor/trial.h"
#include "launcher/isolation/guards/cgroup.h"
#include "launcher/isolation/namespaces/ports.h"

static const char breach_fix[] = "do not rely on postern on this host, and report this as a bug";

struct subject {
    struct report *report;
    const struct policy *policy;
    const struct plan *plan;
    const struct launch *launch;
    const struct trial_results *results;
};

static void describe_network(const struct subject *it)
{
    const enum tier tier = it->policy->network.tier;

    if (tier == TIER_OPEN)
        report_add(it->report, "network", GRADE_WEAKER, "set tier = proxy-only under [network]",
                   "tier = open: the network is not restricted");
    else if (it->results->reached_loopback)
        report_add(it->report, "network", GRADE_FAILED, breach_fix,
                   "a port on the host's loopback was reached directly");
    else if (tier == TIER_NONE)
        report_add(it->report, "network", GRADE_OK, NULL, "tier = none: there is no route out");
    else if (!it->results->reached_proxy)
        report_add(it->report, "network", GRADE_FAILED, breach_fix,
                   "the proxy's port was not reached");
    else
        report_add(it->report, "network", GRADE_OK, NULL, "the proxy is the only route, held by %s",
                   it->launch->guards.shares_host ? "the broker" : "a network namespace");
}

static void describe_transparent_route(const struct subject *it)
{
    static const char name[] = "transparent route";

    if (it->policy->network.tier != TIER_PROXY_ONLY)
        return;
    if (it->launch->guards.shares_host)
        report_add(it->report, name, GRADE_WEAKER, NULL,
                   "none in the fallback: clients must honour the proxy variables");
    else if (!it->launch->steers_ipv4)
        report_add(it->report, name, GRADE_WEAKER, "sudo modprobe -a nf_tables nft_tproxy",
                   "without nftables tproxy it serves up to %d allowed ports, which servers inside "
                   "cannot use",
                   PORTS_UNSTEERED_MAX);
    else if (!it->launch->steers_ipv6)
        report_add(it->report, name, GRADE_WEAKER, "enable IPv6 in the kernel",
                   "any port, but with no IPv6 a literal IPv6 address needs the proxy variables");
    else
        report_add(it->report, name, GRADE_OK, NULL, "any port, by nftables tproxy");
}

static void describe_sockets(const struct subject *it)
{
    static const char name[] = "unix sockets";
    const enum unix_guard guard = it->launch->guards.unix_guard;

    if (it->results->reached_socket)
        report_add(it->report, name, GRADE_FAILED, breach_fix, "a socket outside was reached");
    else if (guard == UNIX_REFUSED)
        report_add(it->report, name, GRADE_WEAKER,
                   "use Linux 7.1 or later, or allow seccomp notification and pidfd_getfd",
                   "switched off, those inside too: tmux and `postern escalate` do not work there");
    else if (!it->results->reached_inside_socket)
        report_add(it->report, name, GRADE_WEAKER,
                   "load the unix_diag module, and keep TMPDIR off btrfs",
                   "those outside are unreachable, but so was one made inside");
    else
        report_add(it->report, name, GRADE_OK, NULL, "those outside are unreachable, held by %s",
                   guard == UNIX_BY_LANDLOCK ? "Landlock" : "the broker (no datagram sockets)");
}

static void describe_processes(const struct subject *it)
{
    if (it->results->kept_privilege)
        report_add(it->report, "privileges", GRADE_FAILED, breach_fix,
                   "a privileged call succeeded");
    else
        report_add(it->report, "privileges", GRADE_OK, NULL,
                   "no capabilities, no new privileges, seccomp filter");
    if (it->launch->guards.shares_host)
        report_add(it->report, "processes", GRADE_WEAKER, NULL, "the host's /proc is in view");
    else if (!site_has_own_proc(it->launch->site))
        report_add(it->report, "processes", GRADE_WEAKER,
                   "in Docker, add --security-opt systempaths=unconfined",
                   "/proc cannot be mounted afresh: the host's is in view, read-only");
    else
        report_add(it->report, "processes", GRADE_OK, NULL, "a PID namespace with its own /proc");
}

static void describe_files(const struct subject *it)
{
    AUTO_BUFFER struct buffer writable = {0}, credentials = {0};
    AUTO_LIST struct list paths = {0};

    plan_list_writable(it->plan, &paths);
    for (size_t i = 0; i < paths.count; i++)
        buffer_printf(&writable, "%s%s", i > 0 ? ", " : "", paths.at[i]);
    if (it->results->wrote_outside && !plan_could_write(it->plan, "/tmp/postern-doctor"))
        report_add(it->report, "writable", GRADE_FAILED, breach_fix, "the host's /tmp was written");
    else
        report_add(it->report, "writable", GRADE_OK, NULL, "%s", buffer_text(&writable));
    plan_describe_credentials(it->plan, &credentials);
    report_add(
        it->report, "credentials",
        it->policy->sandbox.mode == MODE_NETWORK || it->launch->guards.shares_host ? GRADE_WEAKER
                                                                                   : GRADE_OK,
        NULL, "%s%s", buffer_text(&credentials),
        it->launch->guards.shares_host ? "; in the fallback, none in a writable folder" : "");
}

static void describe_limits(const struct subject *it)
{
    AUTO_BUFFER struct buffer values = {0};

    for (const struct limit_value *value = it->policy->limits;
         value < it->policy->limits + LIMIT_KINDS; value++)
        if (value->amount != 0)
            buffer_printf(&values, "%s = %s; ", value->key, value->text);
    /* A run makes a cgroup only when it has a limit to put there. */
    char *spare = it->launch->limits.cgroup == NULL ? cgroup_create(0, 0) : NULL;
    if (spare != NULL || it->launch->limits.cgroup != NULL)
        report_add(it->report, "limits", GRADE_OK, NULL,
                   "%sa delegated cgroup v2 caps CPU, memory and processes for the whole tree",
                   buffer_text(&values));
    else if (it->policy->limits[LIMIT_MEMORY].amount == 0)
        report_add(it->report, "limits", GRADE_OK, NULL, "%srlimits, with no delegated cgroup",
                   buffer_text(&values));
    else
        report_add(it->report, "limits", GRADE_WEAKER,
                   "start postern with: systemd-run --user --scope postern ...",
                   "%srlimits, with no delegated cgroup: memory is capped for each process",
                   buffer_text(&values));
    cgroup_remove(spare);
}

static void describe_exceptions(const struct subject *it)
{
    static const char *const unlisted[] = {
        [UNLISTED_REFUSE] = "are refused until `postern allow`",
        [UNLISTED_ASK] = "wait for an answer",
        [UNLISTED_ALLOW] = "are let through and recorded",
    };
    const struct policy *policy = it->policy;

    report_add(it->report, "exceptions",
               policy->network.unlisted == UNLISTED_ALLOW ? GRADE_WEAKER : GRADE_OK, NULL,
               "unlisted hosts %s%s; `postern escalate` needs a person's approval (pregrants: %zu)",
               unlisted[policy->network.unlisted],
               policy->network.unlisted == UNLISTED_ASK && policy->approval.hook != NULL
                   ? ", the hook's first"
                   : "",
               policy->approval.pregrants.count);
}

static void add_notes(struct report *report, const struct list *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        report_add(report, "note", GRADE_WEAKER, NULL, "%s", lines->at[i]);
}

void boundary_examine(struct report *report, const struct policy *policy, const struct plan *plan)
{
    struct fault fault;
    struct trial *trial = trial_run(policy, plan, &fault);

    if (trial == NULL) {
        report_add(report, "isolation", GRADE_FAILED, NULL, "postern run can start nothing: %s",
                   fault.text);
        return;
    }
    const struct subject it = {report, policy, plan, trial_launch(trial), trial_results(trial)};
    report->isolation = it.launch->backend->name;
    report_add(report, "isolation", it.launch->guards.shares_host ? GRADE_WEAKER : GRADE_OK, NULL,
               "%s", report->isolation);
    describe_network(&it);
    describe_transparent_route(&it);
    describe_sockets(&it);
    describe_processes(&it);
    describe_files(&it);
    describe_limits(&it);
    describe_exceptions(&it);
    add_notes(report, trial_notices(trial));
    add_notes(report, plan_warnings(plan));
    trial_free(trial);
}
