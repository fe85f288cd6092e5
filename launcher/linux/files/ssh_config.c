/*
 * Root's files belong to nobody in a user namespace, and ssh refuses to start if its configuration
 * includes such a file. So the sandbox gets its own copy of each. Most lie in ssh_config.d, but
 * Fedora's crypto policy and NixOS's store are elsewhere.
 */
#include <dirent.h>
#include <stdio.h>

#include "launcher/linux/files/internal.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

#define SSH_FOLDER "/etc/ssh"
#define USUAL_FOLDER SSH_FOLDER "/ssh_config.d"

enum {
    SSH_FILES_MAX = 64, /* in the usual folder, and as many elsewhere */
    SSH_FILE_MAX = 1 << 20,
};

static struct slice skip_any(struct slice text, const char *bytes)
{
    while (text.length > 0 && slice_has(slice_of(bytes), text.at[0]))
        text = slice_skip(text, 1);
    return text;
}

static struct slice take_until(struct slice *text, const char *bytes)
{
    struct slice word = {text->at, 0};

    while (word.length < text->length && !slice_has(slice_of(bytes), text->at[word.length]))
        word.length++;
    *text = slice_skip(*text, word.length + (word.length < text->length));
    return word;
}

static void list_matches(struct slice words, struct list *included)
{
    while ((words = skip_any(words, " \t\r=")).length > 0 && words.at[0] != '#') {
        const bool is_quoted = words.at[0] == '"';
        AUTO_BUFFER struct buffer pattern = {0};

        words = slice_skip(words, is_quoted);

        const struct slice word = take_until(&words, is_quoted ? "\"" : " \t\r");
        buffer_printf(&pattern, "%s%.*s", slice_starts(word, "/") ? "" : SSH_FOLDER "/",
                      SLICE_ARGS(word));
        if (!pattern.failed && !path_beneath(pattern.at, USUAL_FOLDER))
            path_list_matches(pattern.at, 0, included);
    }
}

/* Reads a file that the sandbox could read anyway, and adds the files that it includes. */
static bool read_config(const struct view *view, const char *real, struct buffer *content,
                        struct list *included)
{
    struct fault ignored;

    if (!view_allows(view, real, false) || !storage_read(real, SSH_FILE_MAX, content, &ignored))
        return false;
    for (struct slice rest = buffer_slice(content); rest.length > 0;) {
        struct slice line = skip_any(take_until(&rest, "\n"), " \t");
        if (slice_is_nocase(take_until(&line, " \t="), "include"))
            list_matches(line, included);
    }
    return true;
}

static bool copy_usual_folder(const struct files *files, int root, struct list *included)
{
    DIR *folder = opendir(USUAL_FOLDER);
    const struct dirent *item;
    size_t count = 0;
    bool copied = true;

    if (folder == NULL)
        return true;
    while (copied && count < SSH_FILES_MAX && (item = readdir(folder)) != NULL) {
        AUTO_BUFFER struct buffer content = {0};
        AUTO_ROUTE struct route route = {0};
        char path[PATH_MAX];
        if (item->d_name[0] == '.' || !path_resolve(USUAL_FOLDER, item->d_name, &route) ||
            !read_config(files->view, route.real, &content, included))
            continue;
        copied = path_join(path, path_name(USUAL_FOLDER), item->d_name) &&
                 tree_write(files->own, path, buffer_slice(&content), 0444);
        count++;
    }
    (void)closedir(folder);
    return copied &&
           (count == 0 || contents_cover(root, files->own, USUAL_FOLDER, path_name(USUAL_FOLDER)));
}

/* Only the system's files. Any other has an entry of its own in the view, which must hold. */
static bool copy_others(const struct files *files, int root, struct list *included)
{
    AUTO_LIST struct list copied = {0};

    for (size_t i = 0; i < included->count && copied.count < SSH_FILES_MAX; i++) {
        AUTO_BUFFER struct buffer content = {0};
        AUTO_ROUTE struct route route = {0};
        char name[sizeof("ssh_config.18446744073709551615")];
        if (!path_resolve("/", included->at[i], &route) || route.type != S_IFREG ||
            view_find(files->view, route.real)->reason != REASON_ROOT ||
            list_has(&copied, route.real) ||
            !read_config(files->view, route.real, &content, included))
            continue;
        (void)snprintf(name, sizeof(name), "ssh_config.%zu", copied.count);
        list_add(&copied, slice_of(route.real));
        if (copied.failed || !tree_write(files->own, name, buffer_slice(&content), 0444) ||
            !contents_cover(root, files->own, route.real, name))
            return false;
    }
    return true;
}

bool ssh_config_adopt(const struct files *files, int root, struct fault *fault)
{
    AUTO_LIST struct list included = {0};
    AUTO_BUFFER struct buffer content = {0};
    AUTO_ROUTE struct route route = {0};

    if (files->as_root)
        return true;
    /* ssh does not ask who owns this one. */
    if (path_resolve(SSH_FOLDER, "ssh_config", &route) && route.type == S_IFREG)
        (void)read_config(files->view, route.real, &content, &included);
    return (copy_usual_folder(files, root, &included) && copy_others(files, root, &included)) ||
           fault_errno(fault, "cannot give the sandbox a copy of the files that ssh's "
                              "configuration in " SSH_FOLDER " includes");
}
