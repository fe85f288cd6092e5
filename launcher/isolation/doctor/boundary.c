#include "launcher/isolation/doctor/boundary.h"

#include "launcher/isolation/doctor/trial.h"
#include "launcher/isolation/guards/cgroup.h"
#include "launcher/isolation/namespaces/ports.h"

static const char breach_fix[] = "do not rely on postern on this host, and report this as a bug";

struct subject {
    struct chart *chart;
    const struct policy *policy;
    const struct plan *plan;
    const struct launch *launch;
    const struct trial_results *results;
};

static void describe_network(const struct subject *it)
{
    const enum tier tier = it->policy->network.tier;

    if (tier == TIER_OPEN)
        chart_add(it->chart, "network", GRADE_WEAKER, "set tier = proxy-only under [network]",
                  "tier = open: the network is not restricted");
    else if (it->results->reached_loopback)
        chart_add(it->chart, "network", GRADE_FAILED, breach_fix,
                  "a port on the host's loopback was reached directly");
    else if (tier == TIER_NONE)
        chart_add(it->chart, "network", GRADE_OK, NULL, "tier = none: there is no route out");
    else if (!it->results->reached_proxy)
        chart_add(it->chart, "network", GRADE_FAILED, breach_fix,
                  "the proxy's port was not reached");
    else
        chart_add(it->chart, "network", GRADE_OK, NULL, "the proxy is the only route, held by %s",
                  it->launch->guards.shares_host ? "the broker" : "a network namespace");
}

static void describe_transparent_route(const struct subject *it)
{
    static const char name[] = "transparent route";

    if (it->policy->network.tier != TIER_PROXY_ONLY)
        return;
    if (it->launch->guards.shares_host)
        chart_add(it->chart, name, GRADE_WEAKER, NULL,
                  "none in the fallback: clients must honour the proxy variables");
    else if (!it->launch->steers_ipv4)
        chart_add(it->chart, name, GRADE_WEAKER, "sudo modprobe -a nf_tables nft_tproxy",
                  "without nftables tproxy it serves up to %d allowed ports, which servers inside "
                  "cannot use",
                  PORTS_UNSTEERED_MAX);
    else if (!it->launch->steers_ipv6)
        chart_add(it->chart, name, GRADE_WEAKER, "enable IPv6 in the kernel",
                  "any port, but with no IPv6 a literal IPv6 address needs the proxy variables");
    else
        chart_add(it->chart, name, GRADE_OK, NULL, "any port, by nftables tproxy");
}

static void describe_sockets(const struct subject *it)
{
    static const char name[] = "unix sockets";
    const enum unix_guard guard = it->launch->guards.unix_guard;

    if (it->results->reached_socket)
        chart_add(it->chart, name, GRADE_FAILED, breach_fix, "a socket outside was reached");
    else if (guard == UNIX_REFUSED)
        chart_add(it->chart, name, GRADE_WEAKER,
                  "use Linux 7.1 or later, or allow seccomp notification and pidfd_getfd",
                  "switched off, those inside too: tmux and `postern escalate` do not work there");
    else if (!it->results->reached_inside_socket)
        chart_add(it->chart, name, GRADE_WEAKER,
                  "load the unix_diag module, and keep TMPDIR off btrfs",
                  "those outside are unreachable, but so was one made inside");
    else
        chart_add(it->chart, name, GRADE_OK, NULL, "those outside are unreachable, held by %s",
                  guard == UNIX_BY_LANDLOCK ? "Landlock" : "the broker (no datagram sockets)");
}

static void describe_processes(const struct subject *it)
{
    if (it->results->kept_privilege)
        chart_add(it->chart, "privileges", GRADE_FAILED, breach_fix, "a privileged call succeeded");
    else
        chart_add(it->chart, "privileges", GRADE_OK, NULL,
                  "no capabilities, no new privileges, seccomp filter");
    if (it->launch->guards.shares_host)
        chart_add(it->chart, "processes", GRADE_WEAKER, NULL, "the host's /proc is in view");
    else if (!site_has_own_proc(it->launch->site))
        chart_add(it->chart, "processes", GRADE_WEAKER,
                  "in Docker, add --security-opt systempaths=unconfined",
                  "/proc cannot be mounted afresh: the host's is in view, read-only");
    else
        chart_add(it->chart, "processes", GRADE_OK, NULL, "a PID namespace with its own /proc");
}

static void describe_files(const struct subject *it)
{
    AUTO_BUFFER struct buffer writable = {0}, credentials = {0};
    AUTO_LIST struct list paths = {0};

    plan_list_writable(it->plan, &paths);
    for (size_t i = 0; i < paths.count; i++)
        buffer_printf(&writable, "%s%s", i > 0 ? ", " : "", paths.at[i]);
    if (it->results->wrote_outside && !plan_could_write(it->plan, "/tmp/postern-doctor"))
        chart_add(it->chart, "writable", GRADE_FAILED, breach_fix, "the host's /tmp was written");
    else
        chart_add(it->chart, "writable", GRADE_OK, NULL, "%s", buffer_text(&writable));
    plan_describe_credentials(it->plan, &credentials);
    chart_add(it->chart, "credentials",
              it->policy->sandbox.mode == MODE_NETWORK || it->launch->guards.shares_host
                  ? GRADE_WEAKER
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
        chart_add(it->chart, "limits", GRADE_OK, NULL,
                  "%sa delegated cgroup v2 caps CPU, memory and processes for the whole tree",
                  buffer_text(&values));
    else if (it->policy->limits[LIMIT_MEMORY].amount == 0)
        chart_add(it->chart, "limits", GRADE_OK, NULL, "%srlimits, with no delegated cgroup",
                  buffer_text(&values));
    else
        chart_add(it->chart, "limits", GRADE_WEAKER,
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

    chart_add(it->chart, "exceptions",
              policy->network.unlisted == UNLISTED_ALLOW ? GRADE_WEAKER : GRADE_OK, NULL,
              "unlisted hosts %s%s; `postern escalate` needs a person's approval (pregrants: %zu)",
              unlisted[policy->network.unlisted],
              policy->network.unlisted == UNLISTED_ASK && policy->approval.hook != NULL
                  ? ", the hook's first"
                  : "",
              policy->approval.pregrants.count);
}

static void add_notes(struct chart *chart, const struct list *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        chart_add(chart, "note", GRADE_WEAKER, NULL, "%s", lines->at[i]);
}

void boundary_examine(struct chart *chart, const struct policy *policy, const struct plan *plan)
{
    struct fault fault;
    struct trial *trial = trial_run(policy, plan, &fault);

    if (trial == NULL) {
        chart_add(chart, "isolation", GRADE_FAILED, NULL, "postern run can start nothing: %s",
                  fault.text);
        return;
    }
    const struct subject it = {chart, policy, plan, trial_launch(trial), trial_results(trial)};
    chart->isolation = it.launch->backend->name;
    chart_add(chart, "isolation", it.launch->guards.shares_host ? GRADE_WEAKER : GRADE_OK, NULL,
              "%s", chart->isolation);
    describe_network(&it);
    describe_transparent_route(&it);
    describe_sockets(&it);
    describe_processes(&it);
    describe_files(&it);
    describe_limits(&it);
    describe_exceptions(&it);
    add_notes(chart, trial_notices(trial));
    add_notes(chart, plan_warnings(plan));
    trial_free(trial);
}
