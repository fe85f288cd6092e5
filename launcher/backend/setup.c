#include "launcher/backend/setup.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "logs/inside.h"
#include "policy/base/naming.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/environment.h"
#include "policy/files/git_credentials.h"
#include "policy/files/reach.h"
#include "policy/net/roots.h"

enum {
    BUNDLE_MAX = 16 << 20
};

/* Certificates alone are taken, since the same file may hold a key. */
static void add_certificates(struct buffer *bundle, const char *path)
{
    static const char begin[] = "-----BEGIN CERTIFICATE-----";
    static const char end[] = "-----END CERTIFICATE-----";
    AUTO_BUFFER struct buffer content = {0};
    struct fault ignored;

    if (!storage_read(path, BUNDLE_MAX, &content, &ignored))
        return;
    for (const char *at = buffer_text(&content); (at = strstr(at, begin)) != NULL;) {
        const char *stop = strstr(at, end);
        if (stop == NULL)
            return;
        buffer_add(bundle, (struct slice){at, (size_t)(stop - at) + strlen(end)});
        buffer_add_byte(bundle, '\n');
        at = stop;
    }
}

/* The variables are about to be replaced, so the roots that they named are carried over. */
static bool gather_roots(struct setup *setup, struct fault *fault)
{
    AUTO_LIST struct list variables = {0};
    AUTO_LIST struct list paths = {0};
    const char *system = roots_system_bundle();

    if (setup->request.authority.length == 0)
        return true;
    if (system != NULL)
        list_add(&paths, slice_of(system));
    roots_set_variables(&variables, "");
    for (size_t i = 0; i < variables.count; i++) {
        variables.at[i][strcspn(variables.at[i], "=")] = '\0';
        const char *path = list_variable(&setup->environment, variables.at[i]);
        if (path != NULL && !list_has(&paths, path))
            list_add(&paths, slice_of(path));
    }
    for (size_t i = 0; i < paths.count; i++)
        add_certificates(&setup->bundle, paths.at[i]);
    buffer_add(&setup->bundle, setup->request.authority);
    return !(setup->bundle.failed || paths.failed || variables.failed) || fault_memory(fault);
}

bool setup_fill_own(const struct setup *setup, int own)
{
    char name[SETUP_JAVA_NAME_SIZE];

    for (size_t i = 0; i < setup->java_store_count; i++) {
        java_store_name(i, name);
        if (!tree_write(own, name, buffer_slice(&setup->java_stores[i].content), 0444))
            return false;
    }
    return (setup->view->manifest->program[0] == '\0' || setup->request.folder != NULL ||
            tree_link(own, SETUP_BIN "/postern", setup->view->manifest->program)) &&
           (setup->bundle.length == 0 ||
            tree_write(own, SETUP_BUNDLE, buffer_slice(&setup->bundle), 0444));
}

/* TMPDIR comes last: it may lie in the workspace, or be too long for a socket's path. */
static bool make_temporary(struct setup *setup, struct fault *fault)
{
    const char *const bases[] = {"/tmp", "/var/tmp", "/dev/shm", getenv("TMPDIR")};
    char path[PATH_MAX];

    if (setup->request.folder != NULL)
        (void)slice_copy(slice_of(setup->request.folder), setup->temporary, PATH_MAX);
    for (size_t i = 0; i < COUNT_OF(bases) && setup->temporary[0] == '\0'; i++) {
        char base[PATH_MAX];
        if (bases[i] != NULL && realpath(bases[i], base) != NULL &&
            path_join(path, base, "postern-XXXXXX") && mkdtemp(path) != NULL)
            (void)slice_copy(slice_of(path), setup->temporary, sizeof(setup->temporary));
    }
    if (setup->temporary[0] == '\0')
        return fault_errno(fault, "cannot make a private folder in /tmp");
    if (!path_join(setup->socket, setup->temporary, "socket") ||
        !path_join(setup->own_path, setup->temporary, "postern") ||
        mkdir(setup->own_path, 0700) != 0 || !path_join(path, setup->temporary, SETUP_TEMPORARY) ||
        mkdir(path, 0700) != 0)
        return fault_errno(fault, "cannot write in %s", setup->temporary);

    AUTO_CLOSE int own = tree_open_host(setup->own_path);
    return (own >= 0 && setup_fill_own(setup, own)) ||
           fault_errno(fault, "cannot write in %s", setup->own_path);
}

/* With no mounts to be had, links let ~/.cargo/bin and the like be found from the private home. */
static bool link_into_home(const struct setup *setup, struct fault *fault)
{
    AUTO_CLOSE int home = setup->home != NULL ? tree_open_host(setup->home->source) : -1;

    VIEW_EACH (entry, setup->view) {
        if (entry->redundant || entry->above == NULL || entry->above->access != ACCESS_HOME ||
            !access_is_grant(entry->access) ||
            (entry->reason != REASON_TOOLCHAIN && entry->reason != REASON_GIT_NAMED &&
             entry->origin.layer == LAYER_DEFAULT))
            continue;
        const char *name = path_after(entry->path, entry->above->path);
        if (!tree_link(home, name, entry->path))
            return fault_errno(
                fault,
                "cannot put %s in the private home %s (\"postern clean --force\" starts it afresh)",
                name, entry->above->source);
    }
    return true;
}

static const char *home_inside(const struct setup *setup)
{
    return setup->request.mounted_at == NULL && setup->home != NULL
               ? setup->home->source
               : setup->view->policy->places.home;
}

/* The user may have made the folder since the draft was copied, or a command removed it there. */
static bool is_missing_from_draft(const struct view *view, const char *folder)
{
    const char *workspace = view->policy->places.workspace;
    char path[PATH_MAX];
    struct stat status;

    return view->manifest->draft != NULL && path_beneath(folder, workspace) &&
           (!path_join(path, view->manifest->draft, path_after(folder, workspace)) ||
            lstat(path, &status) != 0 || !S_ISDIR(status.st_mode));
}

static void choose_start(struct setup *setup)
{
    const struct view *view = setup->view;
    const char *workspace = view->policy->places.workspace;
    const char *draft = setup->request.mounted_at == NULL ? view->manifest->draft : NULL;
    char here[PATH_MAX];
    const bool known = getcwd(here, sizeof(here)) != NULL;
    const struct entry *entry = known ? view_find(view, here) : NULL;
    const bool shown = known && !is_missing_from_draft(view, here) &&
                       (access_shows_host(entry->access) ||
                        (setup->request.mounted_at != NULL && entry->access != ACCESS_HIDE &&
                         strcmp(entry->path, here) == 0));
    const char *start = workspace != NULL ? workspace : home_inside(setup);

    start = shown ? here : start;
    if (draft == NULL || workspace == NULL || !path_within(start, workspace) ||
        snprintf(setup->start, PATH_MAX, "%s%s", draft, start + strlen(workspace)) >= PATH_MAX)
        (void)slice_copy(slice_of(start), setup->start, sizeof(setup->start));
    if (draft != NULL)
        list_printf(setup->request.notices,
                    "the draft is at %s, since only a mount could put it in the workspace's place",
                    draft);
    if (!shown && (!known || strcmp(here, view->manifest->home) != 0))
        list_printf(setup->request.notices,
                    "the current folder is not shown to the sandbox, so the command starts in %s",
                    setup->start);
}

static void set_path(struct setup *setup, const char *name, const char *folder, const char *file)
{
    char path[PATH_MAX];

    if (path_join(path, folder, file))
        list_set_variable(&setup->environment, name, path);
    else
        setup->environment.failed = true;
}

/* Java takes its home from the password file, which only a mount can redirect. */
static void redirect_java(struct setup *setup)
{
    AUTO_BUFFER struct buffer options = {0};
    const char *given = list_variable(&setup->environment, "MAVEN_OPTS");

    buffer_printf(&options, "-Duser.home=%s %s", setup->home->source, given != NULL ? given : "");
    setup->environment.failed |= options.failed;
    list_set_variable(&setup->environment, "MAVEN_OPTS", buffer_text(&options));
    set_path(setup, "GRADLE_USER_HOME", setup->home->source, ".gradle");
}

static bool complete_environment(struct setup *setup, struct fault *fault)
{
    const struct view *view = setup->view;
    const struct list *last = setup->request.variables;
    struct list *environment = &setup->environment;
    const char *given_path = last != NULL ? list_variable(last, "PATH") : NULL;
    const char *path = given_path != NULL ? given_path : list_variable(environment, "PATH");
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "%s%c%s/" SETUP_BIN, path != NULL ? path : environment_path(),
                  naming_list_separator, setup->own_path);
    list_set_variable(environment, "PATH", buffer_text(&text));
    list_set_variable(environment, "HOME", home_inside(setup));
    list_set_variable(environment, "PWD", setup->start);
    list_set_variable(environment, INSIDE_VARIABLE, setup->socket);
    if (setup->request.mounted_at == NULL) {
        set_path(setup, "TMPDIR", setup->temporary, SETUP_TEMPORARY);
        set_path(setup, "TMUX_TMPDIR", setup->temporary, SETUP_TEMPORARY);
    }
    if (setup->request.mounted_at == NULL && setup->home != NULL)
        redirect_java(setup);
    for (size_t i = 0; i < view->policy->filesystem.state_count; i++) {
        const struct state_folder *state = &view->policy->filesystem.states[i];
        buffer_truncate(&text, 0);
        buffer_printf(&text, "%s/" REACH_STATES, view->manifest->state);
        if (state->variable != NULL)
            set_path(setup, state->variable, buffer_text(&text), state->name);
    }
    buffer_truncate(&text, 0);
    buffer_printf(&text, "%s/" SETUP_BUNDLE, setup->own_path);
    if (setup->bundle.length > 0)
        roots_set_variables(environment, buffer_text(&text));
    java_set_variable(setup);
    for (size_t i = 0; last != NULL && i < last->count; i++) {
        buffer_truncate(&text, 0);
        buffer_add(&text, (struct slice){last->at[i], strcspn(last->at[i], "=")});
        if (strcmp(buffer_text(&text), "PATH") != 0)
            list_set_variable(environment, buffer_text(&text),
                              list_variable(last, buffer_text(&text)));
    }
    environment_complete(environment);
    return environment->failed || text.failed
               ? fault_memory(fault)
               : git_credentials_add(view->policy, environment, fault);
}

bool setup_prepare(struct setup *setup, const struct setup_request *request, struct fault *fault)
{
    *setup = (struct setup){.request = *request, .view = request->view};
    VIEW_EACH (entry, setup->view) {
        if (entry->access == ACCESS_HOME)
            setup->home = entry;
    }
    environment_filter(setup->view->policy, environ, &setup->environment, NULL);
    if (!gather_roots(setup, fault) || !java_prepare(setup, fault))
        return false;
    if (request->mounted_at != NULL) {
        (void)snprintf(setup->own_path, sizeof(setup->own_path), "%s", request->mounted_at);
        (void)snprintf(setup->socket, sizeof(setup->socket), "%s.socket", request->mounted_at);
    } else if (!make_temporary(setup, fault) ||
               (request->folder == NULL && !link_into_home(setup, fault))) {
        return false;
    }
    choose_start(setup);
    return complete_environment(setup, fault);
}

void setup_agent_folders(const struct setup *setup, struct list *folders)
{
    const struct policy *policy = setup->view->policy;
    char base[PATH_MAX];

    if (policy->agent_count == 0 || realpath("/tmp", base) == NULL)
        return;
    for (size_t i = 0; i < policy->agent_count; i++) {
        for (size_t j = 0; j < policy->agents[i].temporary.count; j++) {
            const struct slice name = slice_of(policy->agents[i].temporary.at[j].text);

            if (slice_ends(name, "$UID"))
                list_printf(folders, "%s/%.*s%ju", base, (int)(name.length - strlen("$UID")),
                            name.at, (uintmax_t)geteuid());
            else
                list_printf(folders, "%s/%s", base, name.at);
            if (!folders->failed)
                (void)mkdir(folders->at[folders->count - 1], 0700);
        }
    }
}

void setup_discard(const struct setup *setup)
{
    uint64_t size = 0;

    if (setup->temporary[0] != '\0')
        (void)tree_remove(AT_FDCWD, setup->temporary, &size);
}

void setup_release(struct setup *setup)
{
    setup_discard(setup);
    list_free(&setup->environment);
    buffer_free(&setup->bundle);
    for (size_t i = 0; i < setup->java_store_count; i++)
        buffer_free(&setup->java_stores[i].content);
}
