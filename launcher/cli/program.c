#include "launcher/cli/program.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/files/environment.h"

/* The path is not tidied, since dropping "link/.." would hide a link from the checks. */
static bool is_program_in(struct slice folder, const char *name, char found[PATH_MAX])
{
    AUTO_BUFFER struct buffer path = {0};

    if (!slice_starts(folder, "/") && !path_is_absolute(name) &&
        (folder.length == 0 || naming_drive_length(folder.at) == 0)) {
        if (getcwd(found, PATH_MAX) == NULL)
            return false;
        buffer_printf(&path, "%s/", found);
    }
    buffer_printf(&path, "%.*s%s%s", SLICE_ARGS(folder), folder.length > 0 ? "/" : "", name);
    return !path.failed && slice_copy(buffer_slice(&path), found, PATH_MAX) &&
           naming_simplify(found) && naming_find_program(found);
}

/* Searches as a shell does, so the empty and relative items of PATH count too. */
static bool find_program(const char *name, char found[PATH_MAX])
{
    struct slice rest = slice_of(naming_has_folder(name) ? "" : environment_path());
    struct slice folder;

    for (bool more = true; more;) {
        more = slice_cut(&rest, naming_list_separator, &folder);
        if (is_program_in(folder, name, found))
            return true;
    }
    return false;
}

/*
 * Whether the file, or a link on the way to it, is in a workspace or a writable folder, past or
 * present. `network` mode, where any file of the user's could be replaced, does not count.
 */
static bool could_be_planted(const struct reach *reach, const char *path)
{
    AUTO_ROUTE struct route route = {0};

    if (!path_resolve("/", path, &route))
        return true;
    for (size_t i = 0; i < route.links.count; i++)
        if (reach_holds(reach, route.links.at[i]))
            return true;
    return reach_holds(reach, route.real);
}

bool program_deserves_section(const struct workspace *workspace, struct list *words,
                              struct fault *why)
{
    AUTO_BUFFER struct buffer verdict = {0};
    char found[PATH_MAX];

    if (!find_program(words->at[0], found))
        return fault_set(why, "%s is not installed outside the sandbox", words->at[0]);
    if (could_be_planted(&workspace->survey.reach, found))
        return fault_set(why, "a sandbox could have written %s", found);
    /* What is at a hidden path inside may be the command's own, in its private home. */
    if (!workspace_check(workspace->view, found, false, false, &verdict))
        return fault_set(why, "%s is hidden in the sandbox", found);

    char *path = strdup(found);
    if (path == NULL)
        return fault_memory(why);
    free(words->at[0]);
    words->at[0] = path;
    return true;
}
