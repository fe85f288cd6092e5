/* The files of a run, from their preparation in the supervisor to their end. */
#include <stdlib.h>
#include <unistd.h>

#include "launcher/linux/files/internal.h"
#include "launcher/linux/files/mount.h"

static bool make_folders(struct files *files, struct fault *fault)
{
    files->folders = malloc(files->view->count * sizeof(*files->folders));
    if (files->folders == NULL)
        return fault_memory(fault);
    VIEW_EACH (entry, files->view)
        *files_folder(files, entry) = -1;
    return true;
}

struct files *files_prepare(const struct files_request *request, struct fault *fault)
{
    struct files *files = malloc(sizeof(*files));
    const struct setup_request wanted = {
        .view = request->view,
        .mounted_at = request->fallback ? NULL : MOUNT_OWN,
        .authority = request->authority,
        .variables = request->variables,
        .notices = request->notices,
    };

    if (files == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    *files = (struct files){.request = *request,
                            .view = request->view,
                            .as_root = geteuid() == 0,
                            .own = -1,
                            .pins = -1};
    if (make_folders(files, fault) && setup_prepare(&files->setup, &wanted, fault))
        return files;
    files_free(files);
    return NULL;
}

const struct list *files_environment(const struct files *files)
{
    return &files->setup.environment;
}

bool files_enter_folder(const struct files *files, struct fault *fault)
{
    return chdir(files->setup.start) == 0 ||
           fault_errno(fault, "cannot start in %s", files->setup.start);
}

const char *files_socket_path(const struct files *files)
{
    return files->setup.socket;
}

bool files_has_own_proc(const struct files *files)
{
    return files->own_proc;
}

void files_discard(const struct files *files)
{
    setup_discard(&files->setup);
}

void files_free(struct files *files)
{
    if (files == NULL)
        return;
    setup_release(&files->setup);
    free(files->folders);
    free(files);
}
