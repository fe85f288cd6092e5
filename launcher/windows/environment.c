#include "launcher/windows/environment.h"

#include "logs/inside.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/environment.h"

/* They describe the machine. Without the first few, most programs do not start. */
static const char *const harmless[] = {"SYSTEMROOT",
                                       "SYSTEMDRIVE",
                                       "WINDIR",
                                       "COMSPEC",
                                       "PATHEXT",
                                       "OS",
                                       "NUMBER_OF_PROCESSORS",
                                       "PROCESSOR_ARCHITECTURE",
                                       "PROCESSOR_IDENTIFIER",
                                       "PROGRAMFILES",
                                       "PROGRAMFILES(X86)",
                                       "PROGRAMW6432",
                                       "COMMONPROGRAMFILES",
                                       "COMMONPROGRAMFILES(X86)",
                                       "COMMONPROGRAMW6432",
                                       "PROGRAMDATA",
                                       "ALLUSERSPROFILE",
                                       "PSMODULEPATH",
                                       "USERNAME",
                                       "USERDOMAIN",
                                       "COMPUTERNAME",
                                       "WT_SESSION",
                                       NULL};

static const struct {
    const char *variable, *folder;
} in_home[] = {{"APPDATA", "AppData/Roaming"}, {"LOCALAPPDATA", "AppData/Local"}};

/* cmd.exe takes a slash for the start of an option. */
static void set_path(struct list *variables, const char *name, const char *first, const char *rest)
{
    AUTO_BUFFER struct buffer path = {0};

    buffer_printf(&path, "%s%s%s", first, rest != NULL ? "/" : "", rest != NULL ? rest : "");
    for (size_t i = 0; i < path.length; i++)
        if (path.at[i] == '/')
            path.at[i] = '\\';
    variables->failed |= path.failed;
    list_set_variable(variables, name, buffer_text(&path));
}

static void set_default(struct list *variables, const char *name, const char *value)
{
    if (list_variable(variables, name) == NULL)
        list_set_variable(variables, name, value);
}

bool environment_add_windows(struct setup *setup, const char *request_pipe, struct fault *fault)
{
    struct list *variables = &setup->environment;
    const char *home = setup->home->source, *path = list_variable(variables, "PATH");
    AUTO_CLOSE int home_fd = tree_open_host(home);

    set_path(variables, "PATH", path != NULL ? path : "", NULL);
    for (const char *const *name = harmless; *name != NULL; name++)
        set_default(variables, *name, getenv(*name));
    for (size_t i = 0; i < COUNT_OF(in_home); i++) {
        AUTO_CLOSE int made = tree_make(home_fd, in_home[i].folder, true);
        if (made < 0)
            return fault_errno(fault, "cannot make %s in the private home %s", in_home[i].folder,
                               home);
        set_path(variables, in_home[i].variable, home, in_home[i].folder);
    }
    set_path(variables, "USERPROFILE", home, NULL);
    set_path(variables, "TEMP", setup->temporary, SETUP_TEMPORARY);
    set_path(variables, "TMP", setup->temporary, SETUP_TEMPORARY);
    set_default(variables, "PROMPT", ENVIRONMENT_MARK " $P$G");
    list_set_variable(variables, INSIDE_VARIABLE, request_pipe);
    return !variables->failed || fault_memory(fault);
}
