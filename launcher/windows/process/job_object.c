#include "launcher/windows/process/job_object.h"

#include "policy/base/clock.h"
#include "policy/files/origin.h"

enum {
    TICKS_PER_MS = 10000,
    EMPTY_WAIT_MS = 5000,
    LISTED_MAX = 1024,
};

bool job_object_limits(const struct policy *policy, struct job_limits *limits, struct fault *fault)
{
    static const enum limit missing[] = {LIMIT_FILE_SIZE, LIMIT_OPEN_FILES};
    const uint64_t processes = policy->limits[LIMIT_PROCESSES].amount;

    for (size_t i = 0; i < COUNT_OF(missing); i++) {
        const struct limit_value *value = &policy->limits[missing[i]];
        if (value->amount != 0)
            return origin_refuse(policy, value->origin, fault,
                                 "Windows has no limit like %s: set it to none", value->key);
    }
    *limits = (struct job_limits){
        .cpu_ms = policy->limits[LIMIT_CPU].amount,
        .memory_bytes = policy->limits[LIMIT_MEMORY].amount,
        .processes = processes != 0 ? processes + 1 : 0, /* init is one */
    };
    return true;
}

static JOBOBJECT_EXTENDED_LIMIT_INFORMATION settings_for(const struct job_limits *limits)
{
    const uint64_t most_ms = INT64_MAX / TICKS_PER_MS;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION settings = {.JobMemoryLimit = limits->memory_bytes};
    JOBOBJECT_BASIC_LIMIT_INFORMATION *basic = &settings.BasicLimitInformation;

    /* The second keeps a crash from waiting in a dialog, on a desktop that nobody sees. */
    basic->LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                        JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION |
                        (limits->cpu_ms != 0 ? JOB_OBJECT_LIMIT_JOB_TIME : 0U) |
                        (limits->memory_bytes != 0 ? JOB_OBJECT_LIMIT_JOB_MEMORY : 0U) |
                        (limits->processes != 0 ? JOB_OBJECT_LIMIT_ACTIVE_PROCESS : 0U);
    basic->PerJobUserTimeLimit.QuadPart =
        (LONGLONG)(limits->cpu_ms < most_ms ? limits->cpu_ms : most_ms) * TICKS_PER_MS;
    basic->ActiveProcessLimit = limits->processes < MAXDWORD ? (DWORD)limits->processes : MAXDWORD;
    return settings;
}

HANDLE job_object_new(const struct job_limits *limits, struct fault *fault)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION settings = settings_for(limits);
    /* The clipboard, other programs' windows, other desktops, settings and logging off. */
    JOBOBJECT_BASIC_UI_RESTRICTIONS restrictions = {JOB_OBJECT_UILIMIT_ALL};
    AUTO_HANDLE HANDLE job = CreateJobObjectW(NULL, NULL);

    if (job != NULL &&
        SetInformationJobObject(job, JobObjectExtendedLimitInformation, &settings,
                                sizeof(settings)) &&
        SetInformationJobObject(job, JobObjectBasicUIRestrictions, &restrictions,
                                sizeof(restrictions)))
        return handle_take(&job);
    (void)handle_fail(fault, "cannot make a job object");
    return NULL;
}

bool job_object_has(HANDLE job, const struct job_limits *limits)
{
    const DWORD wanted = settings_for(limits).BasicLimitInformation.LimitFlags;
    const DWORD escapes = JOB_OBJECT_LIMIT_BREAKAWAY_OK | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION found;

    return QueryInformationJobObject(job, JobObjectExtendedLimitInformation, &found, sizeof(found),
                                     NULL) &&
           (found.BasicLimitInformation.LimitFlags & (wanted | escapes)) == wanted;
}

static JOBOBJECT_BASIC_ACCOUNTING_INFORMATION accounts_of(HANDLE job)
{
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION accounts = {0};

    /* It fails only for a bad handle. */
    (void)QueryInformationJobObject(job, JobObjectBasicAccountingInformation, &accounts,
                                    sizeof(accounts), NULL);
    return accounts;
}

uint64_t job_object_cpu_ms(HANDLE job)
{
    const JOBOBJECT_BASIC_ACCOUNTING_INFORMATION accounts = accounts_of(job);

    return (uint64_t)(accounts.TotalUserTime.QuadPart + accounts.TotalKernelTime.QuadPart) /
           TICKS_PER_MS;
}

HANDLE job_object_open_member(HANDLE job, DWORD id, DWORD rights)
{
    AUTO_HANDLE HANDLE process = OpenProcess(PROCESS_QUERY_INFORMATION | rights, FALSE, id);
    BOOL is_member = FALSE;

    return process != NULL && IsProcessInJob(process, job, &is_member) && is_member
               ? handle_take(&process)
               : NULL;
}

void job_object_list(HANDLE job, void (*visit)(void *context, DWORD id), void *context)
{
    /* This is JOBOBJECT_BASIC_PROCESS_ID_LIST, with room. */
    struct {
        DWORD total, listed;
        ULONG_PTR ids[LISTED_MAX];
    } list = {0};

    /* It fails with more processes than that, but still lists those that fit. */
    (void)QueryInformationJobObject(job, JobObjectBasicProcessIdList, &list, sizeof(list), NULL);
    for (DWORD i = 0; i < list.listed && i < LISTED_MAX; i++)
        visit(context, (DWORD)list.ids[i]);
}

void job_object_empty(HANDLE job)
{
    const int64_t deadline = clock_now_ms() + EMPTY_WAIT_MS;

    (void)TerminateJobObject(job, STATUS_OWN_FAILURE);
    while (accounts_of(job).ActiveProcesses > 0 && clock_now_ms() < deadline)
        Sleep(1);
}
