#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/files/mount.h"
#include "launcher/files/parts.h"
#include "launcher/files/tree.h"
#include "logs/inside.h"
#include "policy/files/environment.h"
#include "policy/net/roots.h"

void site_notice(const struct site *site, const char *format, ...)
{
    char text[FAULT_MAX];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (site->request.on_notice != NULL)
        site->request.on_notice(site->request.context, text);
}

/* TMPDIR comes last: it may lie in the workspace, or be too long for a socket's path. */
static bool make_temporary(struct site *site, struct fault *fault)
{
    const char *const bases[] = {"/tmp", "/var/tmp", "/dev/shm", getenv("TMPDIR")};
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(bases) && site->temporary[0] == '\0'; i++) {
        char base[PATH_MAX];
        if (bases[i] != NULL && realpath(bases[i], base) != NULL &&
            path_join(path, base, "postern-XXXXXX") && mkdtemp(path) != NULL)
            (void)slice_copy(slice_of(path), site->temporary, sizeof(site->temporary));
    }
    if (site->temporary[0] == '\0')
        return fault_errno(fault, "cannot make a private folder in /tmp");
    if (!path_join(site->socket, site->temporary, "socket") ||
        !path_join(site->own, site->temporary, "postern") || mkdir(site->own, 0700) != 0 ||
        !path_join(path, site->temporary, PARTS_TEMPORARY) || mkdir(path, 0700) != 0)
        return fault_errno(fault, "cannot write in %s", site->temporary);

    AUTO_CLOSE int own = tree_open_host(site->own);
    return (own >= 0 && furnish_own(site, own)) ||
           fault_errno(fault, "cannot write in %s", site->own);
}

static bool make_channel(struct site *site, struct fault *fault)
{
    (void)slice_copy(slice_of(MOUNT_OWN), site->own, sizeof(site->own));
    (void)slice_copy(slice_of(MOUNT_OWN ".socket"), site->socket, sizeof(site->socket));
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, site->channel) ==
               0 ||
           fault_errno(fault, "cannot make a socket pair");
}

static const char *home_inside(const struct site *site)
{
    return site->request.fallback && site->home[0] != '\0' ? site->home
                                                           : site->plan->policy->places.home;
}

static void choose_start(struct site *site)
{
    const struct plan *plan = site->plan;
    const char *workspace = plan->policy->places.workspace;
    char here[PATH_MAX];
    const bool known = getcwd(here, sizeof(here)) != NULL;
    const struct entry *entry = known ? layout_find(plan, here, true) : NULL;

    if (known &&
        (entry_shows_host(entry) || (!site->request.fallback && entry->kind != ENTRY_HIDE &&
                                     strcmp(entry->path, here) == 0))) {
        (void)slice_copy(slice_of(here), site->start, sizeof(site->start));
        return;
    }
    (void)slice_copy(slice_of(workspace != NULL ? workspace : home_inside(site)), site->start,
                     sizeof(site->start));
    if (!known || strcmp(here, plan->reach.home) != 0)
        site_notice(site,
                    "the current folder is not shown to the sandbox, so the command starts in %s",
                    site->start);
}

static void set_path(struct site *site, const char *name, const char *folder, const char *file)
{
    char path[PATH_MAX];

    if (path_join(path, folder, file))
        list_set_variable(&site->environment, name, path);
    else
        site->environment.failed = true;
}

/* Java takes its home from the password file, which only a mount can redirect. */
static void redirect_java(struct site *site)
{
    AUTO_BUFFER struct buffer options = {0};
    const char *given = list_variable(&site->environment, "MAVEN_OPTS");

    buffer_printf(&options, "-Duser.home=%s %s", site->home, given != NULL ? given : "");
    site->environment.failed |= options.failed;
    list_set_variable(&site->environment, "MAVEN_OPTS", buffer_text(&options));
    set_path(site, "GRADLE_USER_HOME", site->home, ".gradle");
}

static bool complete_environment(struct site *site, struct fault *fault)
{
    const struct plan *plan = site->plan;
    const struct list *last = site->request.variables;
    struct list *environment = &site->environment;
    const char *path = list_variable(environment, "PATH");
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "%s:%s/" PARTS_BIN, path != NULL ? path : environment_path(), site->own);
    list_set_variable(environment, "PATH", buffer_text(&text));
    list_set_variable(environment, "HOME", home_inside(site));
    list_set_variable(environment, "PWD", site->start);
    list_set_variable(environment, INSIDE_VARIABLE, site->socket);
    if (site->request.fallback) {
        set_path(site, "TMPDIR", site->temporary, PARTS_TEMPORARY);
        set_path(site, "TMUX_TMPDIR", site->temporary, PARTS_TEMPORARY);
    }
    if (site->request.fallback && site->home[0] != '\0')
        redirect_java(site);
    for (size_t i = 0; i < plan->policy->filesystem.state_count; i++) {
        const struct state_folder *state = &plan->policy->filesystem.states[i];
        buffer_truncate(&text, 0);
        buffer_printf(&text, "%s/" REACH_STATES, plan->reach.state);
        if (state->variable != NULL)
            set_path(site, state->variable, buffer_text(&text), state->name);
    }
    buffer_truncate(&text, 0);
    buffer_printf(&text, "%s/" PARTS_BUNDLE, site->own);
    if (site->bundle.length > 0)
        roots_set_variables(environment, buffer_text(&text));
    for (size_t i = 0; last != NULL && i < last->count; i++) {
        buffer_truncate(&text, 0);
        buffer_add(&text, (struct slice){last->at[i], strcspn(last->at[i], "=")});
        list_set_variable(environment, buffer_text(&text), list_variable(last, buffer_text(&text)));
    }
    return !(environment->failed || text.failed) || fault_memory(fault);
}

static bool prepare(struct site *site, struct fault *fault)
{
    environment_filter(site->plan->policy, environ, &site->environment, NULL);
    if (!store_prepare(site, fault) || !home_prepare(site, fault) ||
        !patrol_move_forbidden(site, fault) || !furnish_bundle(site, fault) ||
        !(site->request.fallback ? make_temporary : make_channel)(site, fault))
        return false;
    choose_start(site);
    return complete_environment(site, fault);
}

struct site *site_prepare(const struct site_request *request, struct fault *fault)
{
    struct site *site = calloc(1, sizeof(*site));

    if (site == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    site->request = *request;
    site->plan = request->plan;
    site->as_root = geteuid() == 0;
    site->lock = site->channel[0] = site->channel[1] = -1;
    if (prepare(site, fault))
        return site;
    site_free(site);
    return NULL;
}

int site_descriptor(const struct site *site)
{
    return site->channel[1];
}

bool site_enter_folder(const struct site *site, struct fault *fault)
{
    return chdir(site->start) == 0 || fault_errno(fault, "cannot start in %s", site->start);
}

char *const *site_environment(const struct site *site)
{
    return site->environment.at;
}

const char *site_socket_path(const struct site *site)
{
    return site->socket;
}

bool site_has_own_proc(const struct site *site)
{
    return site->own_proc;
}

void site_discard(const struct site *site)
{
    uint64_t size = 0;

    if (site->temporary[0] != '\0')
        (void)tree_remove(AT_FDCWD, site->temporary, &size);
}

void site_free(struct site *site)
{
    if (site == NULL)
        return;
    if (site->patrol != NULL)
        report_leavings(site);
    patrol_free(site->patrol);
    site_discard(site);
    storage_close(&site->lock);
    storage_close(&site->channel[0]);
    storage_close(&site->channel[1]);
    list_free(&site->environment);
    buffer_free(&site->bundle);
    free(site);
}
