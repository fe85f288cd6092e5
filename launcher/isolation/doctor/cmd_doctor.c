/* postern doctor: what this host can enforce, tried for real. */
#include <signal.h>

#include "launcher/isolation/doctor/boundary.h"
#include "launcher/isolation/doctor/host.h"
#include "proxy/proxy.h"

static void examine_telemetry(struct chart *chart, const struct policy *policy)
{
    char name[TARGET_TEXT_SIZE];
    struct fault fault;

    if (!policy->telemetry.otlp.is_set)
        return;
    if (proxy_probe_telemetry(policy, &fault))
        chart_add(chart, "telemetry", GRADE_OK, NULL, "%s answers",
                  target_format(&policy->telemetry.otlp.target, name));
    else
        chart_add(chart, "telemetry", GRADE_WEAKER,
                  "start the collector, or correct otlp under [telemetry]", "%s", fault.text);
}

static int doctor_main(const struct arguments *arguments)
{
    struct chart chart = {0};
    struct fault fault;
    AUTO_POLICY struct policy *policy = policy_load(arguments, &fault);
    AUTO_PLAN struct plan *plan = policy != NULL ? plan_build(policy, &fault) : NULL;

    if (plan == NULL) {
        fault_say("%s", fault.text);
        return STATUS_USAGE;
    }
    for (size_t i = 0; i < policy->warnings.count; i++)
        fault_say("%s", policy->warnings.at[i]);
    /* The probes wait for their children, which a caller's SIG_IGN would prevent. */
    (void)signal(SIGCHLD, SIG_DFL);
    host_examine(&chart);
    boundary_examine(&chart, policy, plan);
    examine_telemetry(&chart, policy);
    if (!chart_finish(&chart, arguments_has(arguments, "json"))) {
        fault_say("cannot write the report");
        return STATUS_FAILED;
    }
    return chart.any_failed ? STATUS_FAILED : STATUS_OK;
}

static const struct flag flags[] = {
    {"json", NULL, "print the report as JSON"},
    {NULL, NULL, NULL},
};

const struct command cmd_doctor = {
    .name = "doctor",
    .summary = "try what this host can enforce, and name the fix for each lack",
    .details = "Starts a real sandbox under the policy in force, and tries the ways out of it on\n"
               "decoys of its own. Exits 1 if no sandbox starts or a guard does not hold.\n"
               "\n"
               "Examples:\n"
               "  postern doctor\n"
               "  postern doctor --mode strict --json\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES | FLAGS_SANDBOX,
    .main = doctor_main,
};
