/* Where the program starts, and its environment. Both come as UTF-16. */
#include "policy/base/fault.h"
#include "policy/base/list.h"
#include "policy/base/status.h"
#include "policy/base/windows/console.h"
#include "policy/base/windows/signals.h"
#include "policy/base/windows/wide.h"

int main(int count, char **words);
int wmain(int count, wchar_t **wide_words);

char **environ;

static char **find_variable(const char *name)
{
    const size_t length = strlen(name);
    char **each = environ;

    while (*each != NULL && (strncasecmp(*each, name, length) != 0 || (*each)[length] != '='))
        each++;
    return each;
}

char *getenv(const char *name)
{
    char *variable = *find_variable(name);

    return variable != NULL ? variable + strlen(name) + 1 : NULL;
}

int unsetenv(const char *name)
{
    wchar_t wide[NAME_MAX];

    for (char **each = find_variable(name); *each != NULL; each++)
        each[0] = each[1];
    if (wide_from_text(name, wide, COUNT_OF(wide)))
        (void)SetEnvironmentVariableW(wide, NULL);
    return 0;
}

/* As in the C library, what it replaces is never freed. */
int setenv(const char *name, const char *value, int replaces)
{
    struct list variables = {0};

    if (!replaces && getenv(name) != NULL)
        return 0;
    for (char **each = environ; *each != NULL; each++)
        if (each != find_variable(name))
            list_add(&variables, slice_of(*each));
    list_printf(&variables, "%s=%s", name, value);
    if (variables.failed) {
        list_free(&variables);
        return -1;
    }
    environ = variables.at;
    return 0;
}

/* "Path" becomes "PATH". npm's own variables stay, since their case shows who set them. */
static void capitalise_name(char *variable)
{
    if (!slice_starts(slice_of(variable), "npm_"))
        for (; *variable != '=' && *variable != '\0'; variable++)
            *variable = (char)toupper((unsigned char)*variable);
}

static void add_wide(struct list *list, const wchar_t *wide)
{
    AUTO_WIPE struct buffer text = {0};

    wide_add(&text, wide, wcslen(wide));
    list_add(list, buffer_slice(&text));
    list->failed |= text.failed;
}

static bool read_environment(void)
{
    static char *none[] = {NULL};
    static struct list variables;
    wchar_t *block = GetEnvironmentStringsW();

    if (block == NULL)
        return false;
    /* Those that start with "=" are cmd.exe's notes of each drive's current folder. */
    for (const wchar_t *each = block; *each != L'\0'; each += wcslen(each) + 1)
        if (*each != L'=')
            add_wide(&variables, each);
    (void)FreeEnvironmentStringsW(block);
    for (size_t i = 0; i < variables.count; i++)
        capitalise_name(variables.at[i]);
    environ = variables.count > 0 ? variables.at : none;
    return !variables.failed;
}

int wmain(int count, wchar_t **wide_words)
{
    static struct list words;
    WSADATA winsock;

    /* No library is loaded from the current folder or PATH, and an empty drive opens no dialog. */
    (void)SetDefaultDllDirectories(LOAD_LIBRARY_SEARCH_SYSTEM32);
    (void)SetErrorMode(SEM_FAILCRITICALERRORS);
    /* Nor does a program that postern starts in a workspace look for others there. */
    (void)SetEnvironmentVariableW(L"NoDefaultCurrentDirectoryInExePath", L"1");
    console_prepare_streams();
    for (int i = 0; i < count; i++)
        add_wide(&words, wide_words[i]);
    if (!read_environment() || words.failed || !signals_watch_console() ||
        WSAStartup(MAKEWORD(2, 2), &winsock) != 0) {
        fault_say("cannot start: out of memory, or Windows' sockets are not available");
        return STATUS_OWN_FAILURE;
    }
    return main(count, words.at);
}
