/* postern doctor: what this host can enforce, tried for real. */
#include <signal.h>

#include "launcher/cli/checklist.h"
#include "launcher/cli/options.h"
#include "launcher/supervisor/selftest.h"
#include "launcher/workspace/workspace.h"
#include "policy/files/explain.h"
#include "proxy/proxy.h"

static void add_finding(void *checklist, const char *name, const struct finding *finding)
{
    checklist_add(checklist, name, finding->grade, finding->fix, "%s", finding->detail.text);
}

/* A launch's lines end by sending the user to `postern doctor`. This is the text before that. */
static struct slice without_referral(const char *line)
{
    const char *end = strstr(line, "postern doctor");

    while (end != NULL && end > line && !(end[1] == ' ' && strchr(".;,", end[0]) != NULL))
        end--;
    return end == NULL || end == line ? slice_of(line) : (struct slice){line, (size_t)(end - line)};
}

static void add_notes(struct checklist *checklist, const struct list *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        checklist_add(checklist, "note", GRADE_WEAKER, NULL, "%.*s",
                      SLICE_ARGS(without_referral(lines->at[i])));
}

static void add_files(struct checklist *checklist, const struct policy *policy,
                      const struct workspace *workspace, const struct selftest *test)
{
    const struct finding *hiding = &test->findings[PROMISE_HIDING];
    const bool hides = policy->sandbox.mode != MODE_NETWORK;
    AUTO_BUFFER struct buffer writable = {0}, credentials = {0};
    AUTO_LIST struct list paths = {0};

    explain_writable(workspace->view, test->has_no_tmp, &paths);
    for (size_t i = 0; i < paths.count; i++)
        buffer_printf(&writable, "%s%s", i > 0 ? ", " : "", paths.at[i]);
    if (test->wrote_outside && !workspace_could_write(workspace, SELFTEST_FOLDER))
        checklist_add(checklist, "writable", GRADE_FAILED, SELFTEST_BREACH_FIX,
                      "the host's /tmp was written");
    else
        checklist_add(checklist, "writable", GRADE_OK, NULL, "%s", buffer_text(&writable));
    if (hides && hiding->grade != GRADE_OK)
        buffer_printf(&credentials, "home is private and variables are filtered, but %s",
                      hiding->detail.text);
    else
        explain_credentials(workspace->view, &credentials);
    checklist_add(checklist, "credentials", hides ? hiding->grade : GRADE_WEAKER, NULL, "%s",
                  buffer_text(&credentials));
}

static void add_limits(struct checklist *checklist, const struct policy *policy,
                       const struct finding *finding)
{
    AUTO_BUFFER struct buffer values = {0};

    for (size_t i = 0; i < LIMIT_KINDS; i++)
        if (policy->limits[i].amount != 0)
            buffer_printf(&values, "%s = %s; ", policy->limits[i].key, policy->limits[i].text);
    checklist_add(checklist, "limits", finding->grade, finding->fix, "%s%s", buffer_text(&values),
                  finding->detail.text);
}

static void add_exceptions(struct checklist *checklist, const struct policy *policy)
{
    static const char *const unlisted[] = {
        [UNLISTED_REFUSE] = "are refused until `postern allow`",
        [UNLISTED_ASK] = "wait for an answer",
        [UNLISTED_ALLOW] = "are let through and recorded",
    };
    const bool has_hook = policy->network.unlisted == UNLISTED_ASK && policy->approval.hook != NULL;

    checklist_add(
        checklist, "exceptions",
        policy->network.unlisted == UNLISTED_ALLOW ? GRADE_WEAKER : GRADE_OK, NULL,
        "unlisted hosts %s%s; `postern escalate` needs a person's approval (pregrants: %zu)",
        unlisted[policy->network.unlisted], has_hook ? ", the hook's first" : "",
        policy->approval.pregrants.count);
}

/* The checklist's name for the isolation points into `test`. */
static void examine_sandbox(struct checklist *checklist, const struct policy *policy,
                            struct workspace *workspace, struct selftest *test)
{
    const struct finding *findings = test->findings;
    struct fault fault;

    if (!workspace_prepare(workspace, &fault) ||
        !selftest_run(policy, workspace->view, test, &fault)) {
        checklist_add(checklist, "isolation", GRADE_FAILED, NULL,
                      "postern run can start nothing: %.*s",
                      SLICE_ARGS(without_referral(fault.text)));
        return;
    }
    checklist->isolation = findings[PROMISE_ISOLATION].detail.text;
    add_finding(checklist, "isolation", &findings[PROMISE_ISOLATION]);
    add_finding(checklist, "network", &findings[PROMISE_NETWORK]);
    if (policy->network.tier == TIER_PROXY_ONLY)
        add_finding(checklist, "transparent route", &findings[PROMISE_TRANSPARENT]);
    add_finding(checklist, "unix sockets", &findings[PROMISE_SOCKETS]);
    add_finding(checklist, "privileges", &findings[PROMISE_PRIVILEGES]);
    add_finding(checklist, "processes", &findings[PROMISE_PROCESSES]);
    add_files(checklist, policy, workspace, test);
    add_limits(checklist, policy, &findings[PROMISE_LIMITS]);
    add_exceptions(checklist, policy);
    add_notes(checklist, &test->notices);
    add_notes(checklist, &workspace->notices);
    add_notes(checklist, &workspace->view->warnings);
}

static void examine_telemetry(struct checklist *checklist, const struct policy *policy)
{
    char name[TARGET_TEXT_SIZE];
    struct fault fault;

    if (!policy->telemetry.otlp.is_set)
        return;
    if (proxy_probe_telemetry(policy, &fault))
        checklist_add(checklist, "telemetry", GRADE_OK, NULL, "%s answers",
                      target_format(&policy->telemetry.otlp.target, name));
    else
        checklist_add(checklist, "telemetry", GRADE_WEAKER,
                      "start the collector, or correct otlp under [telemetry]", "%s", fault.text);
}

static int examine(const struct arguments *arguments)
{
    struct checklist checklist = {0};
    struct selftest test = {0};
    struct fault fault;
    AUTO_POLICY struct policy *policy = options_load_policy(arguments, 0, &fault);
    AUTO_WORKSPACE struct workspace *workspace =
        policy != NULL ? workspace_open(policy, &fault) : NULL;

    if (workspace == NULL) {
        fault_say("%s", fault.text);
        return STATUS_USAGE;
    }
    for (size_t i = 0; i < policy->warnings.count; i++)
        fault_say("%s", policy->warnings.at[i]);
    /* The probes wait for their children, which a caller's SIG_IGN would prevent. */
    (void)signal(SIGCHLD, SIG_DFL);
    sandbox_examine_host(add_finding, &checklist);
    examine_sandbox(&checklist, policy, workspace, &test);
    list_free(&test.notices);
    examine_telemetry(&checklist, policy);
    if (!checklist_finish(&checklist, arguments_has(arguments, "json"))) {
        fault_say("cannot write the report");
        return STATUS_FAILED;
    }
    return checklist.any_failed ? STATUS_FAILED : STATUS_OK;
}

static int doctor_main(const struct arguments *arguments)
{
    return selftest_is_probe() ? selftest_probe() : examine(arguments);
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
