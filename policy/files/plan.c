#include "policy/files/plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/config/storage.h"
#include "policy/files/propose.h"

enum {
    PASSWD_MAX = 16 << 20,
    PASSWD_UID = 2,
    PASSWD_HOME = 5,
};

/* The file alone is read: asking every name service would cost more than the rest of a launch. */
static bool find_listed_home(uid_t user, char home[PATH_MAX])
{
    AUTO_BUFFER struct buffer file = {0};
    struct fault ignored;

    (void)storage_read("/etc/passwd", PASSWD_MAX, &file, &ignored);
    for (struct slice rest = buffer_slice(&file); rest.length > 0;) {
        struct slice fields[PASSWD_HOME + 1];
        struct slice line;
        uint64_t id;
        (void)slice_cut(&rest, '\n', &line);
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            (void)slice_cut(&line, ':', &fields[i]);
        if (slice_number(fields[PASSWD_UID], UINT32_MAX, &id) && id == user)
            return slice_copy(fields[PASSWD_HOME], home, PATH_MAX) && home[0] == '/';
    }
    return false;
}

/* Service accounts are listed with such homes as / and /usr/sbin, which are not theirs. */
static void find_second_home(struct plan *plan)
{
    char *home = plan->second_home;
    char listed[PATH_MAX];
    struct stat status;

    if (!find_listed_home(geteuid(), listed) || realpath(listed, home) == NULL ||
        strcmp(home, "/") == 0 || strcmp(home, plan->reach.home) == 0 || stat(home, &status) != 0 ||
        status.st_uid != geteuid())
        home[0] = '\0';
}

static bool find_places(struct plan *plan, struct fault *fault)
{
    if (!reach_init(&plan->reach, plan->policy) ||
        !reach_workspace_folder(&plan->reach, plan->policy->places.workspace, plan->folder))
        return fault_errno(fault, "cannot follow the paths of home and of postern's own folders");
    find_second_home(plan);
    path_list_children(plan->reach.home, &plan->in_home);
    /* Without it, or once an upgrade has removed the file, postern is not to be had inside. */
    if (realpath("/proc/self/exe", plan->program) == NULL)
        plan->program[0] = '\0';
    return true;
}

static bool check_whole(const struct plan *plan, struct fault *fault)
{
    if (plan->unread[0] != '\0')
        return fault_set(fault,
                         "cannot tell which hooks to protect, since the repository %s cannot be "
                         "read: open it with chmod u+rx",
                         plan->unread);
    if (plan->overfull)
        return fault_set(
            fault,
            "more than %d paths would be shown, hidden or protected one by one: name a smaller "
            "workspace with --workspace, or whole folders in place of patterns",
            LAYOUT_ENTRIES_MAX);
    if (plan->failed || plan->in_home.failed || plan->forbidden.failed || plan->triggers.failed ||
        plan->blocked.failed || plan->sockets.failed || plan->warnings.failed)
        return fault_memory(fault);
    return true;
}

static bool draw_up(struct plan *plan, struct fault *fault)
{
    if (!find_places(plan, fault) || !propose_grants(plan, fault) || !propose_guards(plan, fault) ||
        !propose_workspace(plan, fault))
        return false;
    propose_blocked(plan);
    if (!check_whole(plan, fault) || !layout_settle(plan, fault))
        return false;
    propose_git_warnings(plan);
    return check_whole(plan, fault);
}

struct plan *plan_build(const struct policy *policy, struct fault *fault)
{
    struct plan *plan = calloc(1, sizeof(*plan));

    if (plan == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    plan->policy = policy;
    if (!draw_up(plan, fault))
        plan_release(&plan);
    return plan;
}

void plan_free(struct plan *plan)
{
    if (plan == NULL)
        return;
    for (size_t i = 0; i < plan->count; i++) {
        free(plan->entries[i].path);
        free(plan->entries[i].text);
    }
    free(plan->entries);
    list_free(&plan->in_home);
    list_free(&plan->forbidden);
    list_free(&plan->triggers);
    list_free(&plan->hook_folders);
    list_free(&plan->blocked);
    list_free(&plan->sockets);
    list_free(&plan->warnings);
    buffer_free(&plan->scan.memory);
    reach_free(&plan->reach);
    free(plan);
}

void plan_release(struct plan **plan)
{
    plan_free(*plan);
    *plan = NULL;
}

const struct list *plan_warnings(const struct plan *plan)
{
    return &plan->warnings;
}

const struct list *plan_sockets(const struct plan *plan)
{
    return &plan->sockets;
}

bool plan_could_write(const struct plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct entry *entry = &plan->entries[i];
        if (entry->reason == REASON_REPOSITORY && entry->kind == ENTRY_WRITE) {
            AUTO_ROUTE struct route route = {0};
            if (!path_resolve("/", path, &route) || path_within(route.real, entry->path))
                return true;
        }
    }
    return reach_could_write(&plan->reach, path);
}
