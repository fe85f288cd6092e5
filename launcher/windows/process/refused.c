#include "launcher/windows/process/refused.h"

#include "launcher/windows/process/job_object.h"
#include "policy/base/windows/wide.h"
#include "policy/files/blocked.h"

static const char *const shells[] = {"cmd",  "powershell", "powershell_ise", "pwsh", "wsl",
                                     "bash", "sh",         "dash",           "zsh",  "fish",
                                     "nu"};

void refused_list(const struct view *view, struct list *refused)
{
    const struct list *blocked = &view->manifest->blocked;
    struct fault why;

    for (size_t i = 0; i < blocked->count; i++) {
        if (!blocked_explain(view, blocked->at[i], &why))
            continue;
        list_add(refused, slice_of(blocked->at[i]));
        list_add(refused, slice_of(why.text));
    }
    if (view->policy->sandbox.isolation != ISOLATION_TOKEN)
        return;
    for (size_t i = 0; i < COUNT_OF(shells); i++) {
        list_add(refused, slice_of(shells[i]));
        list_printf(refused,
                    "%s is a shell, and isolation = token runs no shell or batch file, since it "
                    "does not confine the network: name the program itself, or remove that line",
                    shells[i]);
    }
}

const char *refused_why(const struct list *refused, const char *program)
{
    const char *name = path_name(program), *dot = strrchr(name, '.');
    const struct slice stem = {name, dot != NULL ? (size_t)(dot - name) : strlen(name)};

    for (size_t i = 0; i + 1 < refused->count; i += 2)
        if (strcasecmp(name, refused->at[i]) == 0 || slice_is_nocase(stem, refused->at[i]))
            return refused->at[i + 1];
    return NULL;
}

const char *refused_end(const struct list *refused, HANDLE job, DWORD id)
{
    AUTO_HANDLE HANDLE process = job_object_open_member(job, id, PROCESS_TERMINATE);
    wchar_t wide[PATH_MAX];
    char program[PATH_MAX];
    DWORD count = PATH_MAX;

    if (process == NULL || !QueryFullProcessImageNameW(process, 0, wide, &count) ||
        !wide_to_path(wide, count, program))
        return NULL;

    const char *why = refused_why(refused, program);
    return why != NULL && TerminateProcess(process, STATUS_BLOCKED) ? why : NULL;
}
