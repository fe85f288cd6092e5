#include "launcher/workspace/home_settings.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "launcher/workspace/store.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

static bool read_file(int base, const char *path, size_t most, struct buffer *out)
{
    AUTO_CLOSE int fd = tree_open_file(base, path);

    if (fd >= 0 && storage_read_fd(fd, most, out))
        return true;
    buffer_truncate(out, 0);
    return false;
}

/* A record says what was put into a copy, so that a setting which the user removes can go too. */
static bool find_record(char path[PATH_MAX], const char *home_name,
                        const struct settings_file *file)
{
    char folder[PATH_MAX];

    return path_join(folder, STORE_SETTINGS, home_name) && path_join(path, folder, file->name);
}

/* A copy has the user's settings, the registries, and the sandbox's own lines. */
static bool read_copy(int base, const char *path, struct buffer *out)
{
    return read_file(base, path, 4 * (size_t)SETTINGS_SIZE_MAX, out);
}

static bool write_copy(int home, const struct settings_file *file, struct slice earlier,
                       struct slice wanted)
{
    AUTO_BUFFER struct buffer copy = {0};
    AUTO_BUFFER struct buffer merged = {0};

    if (earlier.length == 0 && wanted.length == 0)
        return true;
    (void)read_copy(home, file->name, &copy);
    settings_merge(file, buffer_slice(&copy), earlier, wanted, &merged);
    return !merged.failed && (slice_is(buffer_slice(&copy), buffer_text(&merged)) ||
                              tree_write(home, file->name, buffer_slice(&merged), 0600));
}

static void add_source(struct workspace *workspace, const char *source, bool filters,
                       const struct settings_file *file, struct buffer *wanted)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!read_file(AT_FDCWD, source, SETTINGS_SIZE_MAX, &text))
        list_printf(&workspace->notices, "%s %s, so its settings do not hold inside", source,
                    errno == EFBIG ? "is larger than 64 KiB" : "cannot be read");
    else if (filters)
        settings_filter(file, buffer_slice(&text), wanted);
    else
        buffer_add(wanted, buffer_slice(&text));
}

bool home_settings_update(struct workspace *workspace, int home, const struct entry *entry,
                          const struct settings_file *file)
{
    const struct manifest *manifest = workspace->view->manifest;
    AUTO_BUFFER struct buffer wanted = {0};
    AUTO_BUFFER struct buffer earlier = {0};
    char record[PATH_MAX];

    if (entry->reason == REASON_SETTINGS)
        add_source(workspace, entry->source, true, file, &wanted);
    for (const struct fact *fact = manifest->facts; fact < manifest->facts + manifest->count;
         fact++)
        if (fact->reason == REASON_MIRROR && strcmp(fact->path, entry->path) == 0)
            add_source(workspace, fact->source, false, file, &wanted);
    if (wanted.failed || !find_record(record, store_home_name(workspace->view->policy), file))
        return false;

    const bool is_current = read_copy(workspace->lock, record, &earlier) &&
                            slice_is(buffer_slice(&earlier), buffer_text(&wanted));
    return write_copy(home, file, buffer_slice(&earlier), buffer_slice(&wanted)) &&
           (is_current || tree_write(workspace->lock, record, buffer_slice(&wanted), 0600));
}

bool home_settings_withdraw(const struct workspace *workspace, int home,
                            const struct settings_file *file)
{
    AUTO_BUFFER struct buffer earlier = {0};
    char record[PATH_MAX];

    return find_record(record, store_home_name(workspace->view->policy), file) &&
           read_copy(workspace->lock, record, &earlier) &&
           write_copy(home, file, buffer_slice(&earlier), slice_of("")) &&
           unlinkat(workspace->lock, record, 0) == 0;
}

bool home_settings_unchanged(int folder, const char *home_name, const struct settings_file *file)
{
    AUTO_BUFFER struct buffer earlier = {0};
    AUTO_BUFFER struct buffer copy = {0};
    AUTO_BUFFER struct buffer fresh = {0};
    char path[PATH_MAX];

    /* With no record, an earlier release made the copy, and replaced it whole at any time. */
    if (!find_record(path, home_name, file) || !read_copy(folder, path, &earlier))
        return true;
    settings_merge(file, slice_of(""), slice_of(""), buffer_slice(&earlier), &fresh);
    return path_join(path, home_name, file->name) && read_copy(folder, path, &copy) &&
           slice_is(buffer_slice(&copy), buffer_text(&fresh));
}
