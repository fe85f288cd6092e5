/* Says which mechanism of Windows keeps each promise. A sandbox that runs has passed its trial. */
#include "launcher/windows/launch.h"

#define WEAK_FIX "remove isolation = token under [sandbox]"

static struct finding finding_of(enum grade grade, const char *detail, const char *fix)
{
    struct finding finding = {.grade = grade, .fix = fix};

    fault_format(&finding.detail, 0, "%s", detail);
    return finding;
}

static struct finding examine_jobs(void)
{
    const struct job_limits limits = {.cpu_ms = 1000, .memory_bytes = 1 << 30, .processes = 1};
    struct finding finding = {.grade = GRADE_FAILED};
    AUTO_HANDLE HANDLE job = job_object_new(&limits, &finding.detail);

    if (job == NULL)
        return finding;
    return job_object_has(job, &limits)
               ? finding_of(GRADE_OK, "a job keeps the limits that it is given", NULL)
               : finding_of(GRADE_FAILED, "a job forgets the limits that it is given", NULL);
}

void sandbox_examine_host(void (*report)(void *context, const char *name,
                                         const struct finding *finding),
                          void *context)
{
    struct finding finding =
        identity_can_contain()
            ? finding_of(GRADE_OK, "available", NULL)
            : finding_of(GRADE_WEAKER, "not available",
                         "use Windows 10 1809 or later; under Wine, use postern for Linux");

    report(context, "appcontainer", &finding);
    finding = examine_jobs();
    report(context, "job objects", &finding);
}

static struct finding describe_network(const struct launch *launch)
{
    const enum tier tier = launch->request.policy->network.tier;

    if (launch->is_weak)
        return finding_of(GRADE_WEAKER, "not confined: a program can go round the proxy", WEAK_FIX);
    if (tier == TIER_OPEN)
        return finding_of(GRADE_WEAKER, "tier = open: only this host's own ports are closed",
                          "set tier = proxy-only under [network]");
    return finding_of(GRADE_OK,
                      tier == TIER_NONE ? "tier = none: there is no route out"
                                        : "the proxy is the only route, by a named pipe",
                      NULL);
}

void sandbox_describe(const struct sandbox *sandbox, struct finding findings[PROMISE_COUNT])
{
    const struct launch *launch = sandbox_launch(sandbox);

    findings[PROMISE_ISOLATION] = finding_of(GRADE_OK, "container", NULL);
    findings[PROMISE_NETWORK] = describe_network(launch);
    findings[PROMISE_TRANSPARENT] =
        finding_of(GRADE_WEAKER, "on Windows, clients need the proxy variables", NULL);
    findings[PROMISE_SOCKETS] = finding_of(
        GRADE_OK, "pipes outside are closed, unless their server lets in every container", NULL);
    findings[PROMISE_PRIVILEGES] = finding_of(GRADE_OK, "a restricted token, with none", NULL);
    findings[PROMISE_PROCESSES] =
        finding_of(GRADE_OK, "those outside cannot be opened, nor their windows reached", NULL);
    findings[PROMISE_HIDING] = finding_of(GRADE_OK, "by access control entries", NULL);
    findings[PROMISE_LIMITS] = finding_of(
        GRADE_OK, "a job object caps CPU, memory and processes for the whole tree", NULL);
    if (launch->is_weak) {
        findings[PROMISE_ISOLATION] = finding_of(GRADE_WEAKER, "token", WEAK_FIX);
        findings[PROMISE_SOCKETS] =
            finding_of(GRADE_WEAKER, "pipes that every user may open can be reached", WEAK_FIX);
        findings[PROMISE_PROCESSES] =
            finding_of(GRADE_WEAKER, "your other processes can be read and ended", WEAK_FIX);
    }
    if (launch->is_untested)
        findings[PROMISE_ISOLATION] = finding_of(GRADE_FAILED, "none", NULL);
}
