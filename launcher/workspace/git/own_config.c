#include "launcher/workspace/git/own_config.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "launcher/workspace/git/tracking.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    DROPPED_TOLD_MAX = 16,
    KEY_SHOWN_MAX = 100,
};

static bool differs(const struct buffer *one, const struct buffer *other)
{
    return one->length != other->length ||
           memcmp(buffer_text(one), buffer_text(other), one->length) != 0;
}

static void replace(struct buffer *buffer, const struct buffer *content)
{
    buffer_truncate(buffer, 0);
    buffer_add(buffer, buffer_slice(content));
}

/* Keeps git's lock on the copy meanwhile, and leaves a copy alone that has changed just now. */
static bool refresh(const struct own_configs *configs, struct own_config *config,
                    const struct buffer *host)
{
    const char *name = path_name(config->entry->source);
    AUTO_BUFFER struct buffer now = {0};
    char lock_name[NAME_MAX + 1];

    (void)snprintf(lock_name, sizeof(lock_name), "%.200s.lock", name);

    AUTO_CLOSE int lock =
        openat(configs->folder, lock_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (lock < 0)
        return false;
    (void)git_settings_read(config->entry->source, &now);
    if (differs(&now, &config->copy) || !storage_write_fd(lock, buffer_slice(host)) ||
        renameat(configs->folder, lock_name, configs->folder, name) != 0) {
        (void)unlinkat(configs->folder, lock_name, 0);
        return false;
    }
    replace(&config->host, host);
    replace(&config->copy, host);
    return true;
}

static bool add_config(struct own_configs *configs, const struct entry *entry, struct fault *fault)
{
    struct own_config *config =
        list_grow(configs->at, configs->count, &configs->capacity, sizeof(*config));

    if (config == NULL)
        return fault_memory(fault);
    configs->at = config;
    config += configs->count++;
    *config = (struct own_config){.entry = entry};
    if (!git_settings_read(entry->path, &config->host))
        return fault_errno(fault, "cannot make a private copy of %s", entry->path);
    /* Another run has made it, and may have set keys in it. */
    if (git_settings_read(entry->source, &config->copy)) {
        config->has_own_keys = differs(&config->copy, &config->host);
        return true;
    }
    replace(&config->copy, &config->host);
    return tree_write(configs->folder, path_name(entry->source), buffer_slice(&config->host),
                      0600) ||
           fault_errno(fault, "cannot make a private copy of %s", entry->path);
}

/* The last run to leave, or the first to come after one was killed, removes the copies. */
static void remove_if_unused(const struct own_configs *configs)
{
    AUTO_LIST struct list copies = {0};
    uint64_t size = 0;

    if (flock(configs->folder, LOCK_EX | LOCK_NB) == 0)
        path_list_children(configs->path, &copies);
    for (size_t i = 0; i < copies.count; i++)
        (void)tree_remove(configs->folder, path_name(copies.at[i]), &size);
}

static bool open_folder(struct own_configs *configs, struct fault *fault)
{
    AUTO_CLOSE int folder = tree_open_host(configs->path);

    tree_unlock(folder);
    configs->folder = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (configs->folder < 0)
        return fault_errno(fault, "cannot open %s", configs->path);
    remove_if_unused(configs);
    (void)flock(configs->folder, LOCK_SH | LOCK_NB);
    return true;
}

bool own_config_prepare(struct own_configs *configs, const struct view *view, struct fault *fault)
{
    configs->reader.policy = view->policy;
    VIEW_EACH (entry, view) {
        if (entry->reason == REASON_GIT_COPIES)
            configs->path = entry->path;
    }
    VIEW_EACH (entry, view) {
        if (entry->reason != REASON_GIT_OWN_CONFIG)
            continue;
        if (configs->path == NULL)
            return fault_set(fault, "git = writable needs %s, which the policy keeps out",
                             entry->source);
        if ((configs->folder < 0 && !open_folder(configs, fault)) ||
            !add_config(configs, entry, fault))
            return false;
    }
    return true;
}

static void note_dropped(struct own_configs *configs, const struct list *keys)
{
    for (size_t i = 0; i < keys->count; i++) {
        char key[KEY_SHOWN_MAX + 1];
        (void)slice_copy(slice_of(keys->at[i]), key, sizeof(key));
        if (list_has(&configs->dropped, key))
            continue;
        configs->dropped_more |= configs->dropped.count == DROPPED_TOLD_MAX;
        if (!configs->dropped_more)
            list_add(&configs->dropped, slice_of(key));
    }
}

/* False if the copy has changes that are neither carried over nor dropped. */
static bool carry_to_host(struct own_configs *configs, struct own_config *config,
                          struct fault *fault)
{
    AUTO_BUFFER struct buffer copy = {0}, scratch = {0};
    AUTO_LIST struct list dropped = {0};

    if (!git_settings_read(config->entry->source, &copy))
        return fault_errno(fault, "the command's copy cannot be read");
    if (!differs(&copy, &config->copy))
        return true;
    /* Beside the folder of copies, which the command can write. */
    buffer_printf(&scratch, "%s.%ld", configs->path, (long)getpid());
    if (!tracking_carry(&configs->reader, buffer_slice(&config->copy), buffer_slice(&copy),
                        config->entry->path, buffer_text(&scratch), &dropped, fault))
        return false;
    note_dropped(configs, &dropped);
    config->has_own_keys |= dropped.count > 0;
    replace(&config->copy, &copy);
    /* What was just written there is no news. */
    buffer_truncate(&config->host, 0);
    if (config->has_own_keys)
        (void)git_settings_read(config->entry->path, &config->host);
    return true;
}

void own_config_follow(struct own_configs *configs, struct list *notices)
{
    for (struct own_config *config = configs->at; config != configs->at + configs->count;
         config++) {
        AUTO_BUFFER struct buffer host = {0};
        struct fault later;
        if (!carry_to_host(configs, config, &later) ||
            !git_settings_read(config->entry->path, &host) || !differs(&host, &config->host))
            continue;
        if (!config->has_own_keys)
            (void)refresh(configs, config, &host);
        else if (!config->told_of_change)
            list_printf(notices,
                        "%s has changed, which git inside sees from the next launch, since the "
                        "command has set keys of its own",
                        config->entry->path);
        config->told_of_change |= config->has_own_keys;
    }
}

void own_config_finish(struct own_configs *configs, struct list *notices)
{
    AUTO_BUFFER struct buffer keys = {0};

    for (struct own_config *config = configs->at; config != configs->at + configs->count;
         config++) {
        struct fault fault;
        if (!carry_to_host(configs, config, &fault))
            list_printf(notices, "what the command set in %s is dropped: %s", config->entry->path,
                        fault.text);
    }
    for (size_t i = 0; i < configs->dropped.count; i++)
        buffer_printf(&keys, "%s%s", i > 0 ? ", " : "", configs->dropped.at[i]);
    if (keys.length > 0)
        list_printf(notices,
                    "dropped the command's changes to git's config, of which only a branch's "
                    "tracking is kept: %s%s",
                    keys.at, configs->dropped_more ? " and more" : "");
    if (configs->folder >= 0)
        remove_if_unused(configs);
}

void own_config_free(struct own_configs *configs)
{
    for (size_t i = 0; i < configs->count; i++) {
        buffer_free(&configs->at[i].host);
        buffer_free(&configs->at[i].copy);
    }
    free(configs->at);
    storage_close(&configs->folder);
    git_settings_free(&configs->reader);
    list_free(&configs->dropped);
}
