#include "policy/config/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "policy/base/storage.h"
#include "policy/config/internal.h"

enum {
    WORKSPACE_FILE_SIZE_MAX = 64 << 10,
};

/* The source's index, or the count of them. */
static size_t find_source(const struct policy *policy, const char *path, enum layer layer)
{
    size_t i = 0;

    while (i < policy->source_count &&
           (strcmp(policy->sources[i].path, path) != 0 ||
            (policy->sources[i].layer == LAYER_WORKSPACE) != (layer == LAYER_WORKSPACE)))
        i++;
    return i;
}

static bool read_source(struct source *source, struct snapshot *snapshot, struct fault *fault)
{
    const bool hostile = source->layer == LAYER_WORKSPACE;
    const size_t most = hostile ? WORKSPACE_FILE_SIZE_MAX : SOURCES_SIZE_MAX;
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (hostile ? O_NOFOLLOW : 0);
    AUTO_CLOSE int fd = open(source->path, flags);

    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    if (fd < 0 && hostile && errno == ELOOP)
        return fault_set(fault, "%s is a symbolic link: make it a regular file", source->path);
    if (fd < 0 || fstat(fd, &snapshot->status) != 0)
        return fault_errno(fault, "cannot read %s", source->path);
    source->exists = true;
    if (!hostile && strcmp(source->path, "/dev/null") == 0) {
        source->exists = false;
        source->frozen = true;
        return true;
    }
    if (!S_ISREG(snapshot->status.st_mode))
        return fault_set(fault, "cannot read %s: it is not a regular file", source->path);
    if (storage_read_fd(fd, most, &snapshot->content))
        return true;
    if (errno == EFBIG)
        return fault_set(fault, "cannot read %s: it is larger than %zu KiB", source->path,
                         most >> 10);
    return fault_errno(fault, "cannot read %s", source->path);
}

static bool list_source(struct policy *policy, const char *path, enum layer layer)
{
    const size_t index = policy->source_count;
    struct source *sources = policy_grow_array(policy->sources, index, sizeof(*sources));

    if (sources == NULL)
        return false;
    policy->sources = sources;

    struct snapshot *snapshots =
        policy_grow_array(policy->internal->snapshots, index, sizeof(*snapshots));
    if (snapshots == NULL)
        return false;
    policy->internal->snapshots = snapshots;
    sources[index] = (struct source){.path = policy_keep(policy, slice_of(path)), .layer = layer};
    snapshots[index] = (struct snapshot){0};
    policy->source_count++;
    return true;
}

static bool is_writable(const struct policy *policy, const char *path)
{
    const struct policy_internal *internal = policy->internal;

    return internal->could_write != NULL && internal->could_write(internal->context, path);
}

static bool add_source(struct policy *policy, const struct policy *old, const char *path,
                       enum layer layer, struct fault *fault)
{
    const size_t index = policy->source_count;

    if (!list_source(policy, path, layer))
        return fault_memory(fault);

    struct source *source = &policy->sources[index];
    struct snapshot *snapshot = &policy->internal->snapshots[index];
    const size_t known = old != NULL ? find_source(old, path, layer) : 0;
    if (old == NULL || known == old->source_count || !old->sources[known].frozen) {
        const bool writable = is_writable(policy, path);
        source->frozen = writable || layer == LAYER_WORKSPACE;
        return read_source(source, snapshot, fault) &&
               (!writable || !source->exists ||
                fault_set(fault, "the command could write %s, so it is read at launch only", path));
    }
    source->exists = old->sources[known].exists;
    source->frozen = true;
    buffer_add(&snapshot->content, buffer_slice(&old->internal->snapshots[known].content));
    return !snapshot->content.failed || fault_memory(fault);
}

void sources_watch(struct policy *policy, const struct policy *failed)
{
    for (size_t i = 0; i < failed->source_count; i++) {
        const struct source *source = &failed->sources[i];
        const size_t index = find_source(policy, source->path, source->layer);

        if (index == policy->source_count && !source->frozen &&
            list_source(policy, source->path, source->layer))
            policy->internal->snapshots[index].status = failed->internal->snapshots[i].status;
    }
}

void policy_freeze(struct policy *policy,
                   bool (*could_write)(const void *context, const char *path), const void *context)
{
    policy->internal->could_write = could_write;
    policy->internal->context = context;
    for (size_t i = 0; i < policy->source_count; i++)
        policy->sources[i].frozen |= is_writable(policy, policy->sources[i].path);
}

bool sources_read(struct policy *policy, const struct policy *old, const char *path,
                  enum layer layer, struct source *source, struct slice *content,
                  struct fault *fault)
{
    const size_t index = find_source(policy, path, layer);

    if (index == policy->source_count && !add_source(policy, old, path, layer, fault))
        return false;
    *source = policy->sources[index];
    *content = buffer_slice(&policy->internal->snapshots[index].content);
    return true;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

bool policy_changed(struct policy *policy)
{
    bool changed = false;

    for (size_t i = 0; i < policy->source_count; i++) {
        struct snapshot *snapshot = &policy->internal->snapshots[i];
        struct stat now;

        if (policy->sources[i].frozen)
            continue;
        if (stat(policy->sources[i].path, &now) != 0)
            now = (struct stat){0};

        const bool differs = !same_file(&now, &snapshot->status);
        /* Editors empty or remove a file to save it. Reading it then would close every tunnel. */
        snapshot->settling = differs && now.st_size == 0 && !snapshot->settling;
        if (differs && !snapshot->settling) {
            snapshot->status = now;
            changed = true;
        }
    }
    return changed;
}

const char *policy_frozen_change(struct policy *policy)
{
    for (size_t i = 0; i < policy->source_count; i++) {
        struct snapshot *snapshot = &policy->internal->snapshots[i];
        struct stat now;

        if (!policy->sources[i].frozen || snapshot->is_outdated)
            continue;
        if (stat(policy->sources[i].path, &now) != 0)
            now = (struct stat){0};
        snapshot->is_outdated = !S_ISCHR(now.st_mode) && !same_file(&now, &snapshot->status);
        if (snapshot->is_outdated)
            return policy->sources[i].path;
    }
    return NULL;
}

void policy_add_deferred_keys(const struct policy *one, const struct policy *other,
                              struct buffer *out)
{
    const struct key *key, *last = NULL;

    for (size_t i = 0; (key = keys_at(i)) != NULL; i++) {
        if (one->internal->digests[i] == other->internal->digests[i])
            continue;
        buffer_add_text(out, last != NULL ? ", " : "");
        if (last == NULL || last->section != key->section)
            buffer_printf(out, "[%s] ", keys_section(key->section)->name);
        buffer_add_text(out, key->name);
        last = key;
    }
}
