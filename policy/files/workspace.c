#include "policy/files/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/config/storage.h"
#include "policy/files/pattern.h"
#include "policy/files/propose.h"

enum {
    KEY_FILE_READ_MAX = 1 << 20,
    /* Raise it when the names in known.c change, so that earlier scans are forgotten. */
    NAMES_EDITION = 2,
};

struct search {
    const struct policy *policy;
    struct plan *plan;          /* at launch */
    const struct list *earlier; /* afterwards, with `news` */
    struct workspace_news *news;
};

static bool has_defaults(const struct policy *policy)
{
    return policy->sandbox.mode != MODE_NETWORK;
}

static bool is_trigger(const struct policy *policy, const char *name)
{
    if (!has_defaults(policy))
        return strcmp(name, ".postern.ini") == 0;
    return known_has(known_triggers, name) || strcmp(name, ".git") == 0;
}

static bool may_end_in(const struct items *patterns, const char *name)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (patterns->at[i].text[0] != '/' && pattern_may_end_in(patterns->at[i].text, name))
            return true;
    }
    return false;
}

static bool wants(void *context, const char *name)
{
    const struct policy *policy = ((const struct search *)context)->policy;

    return known_has(known_triggers, name) || strcmp(name, ".git") == 0 ||
           strcmp(name, "HEAD") == 0 || known_is_credential_name(name) || known_is_key_name(name) ||
           may_end_in(&policy->filesystem.hide, name) ||
           may_end_in(&policy->filesystem.protect, name);
}

/* PKCS #1, PKCS #8 and SEC 1 all open with a sequence whose first member is the version 0 or 1. */
static bool is_der_key(struct slice bytes)
{
    const unsigned char *at = (const unsigned char *)bytes.at;

    if (bytes.length < 8 || at[0] != 0x30 || at[1] > 0x82)
        return false;
    at += at[1] > 0x80 ? 2 + (at[1] & 3) : 2;
    return at[0] == 2 && at[1] == 1 && at[2] <= 1;
}

/* A file that cannot be read counts as one: its owner may only have taken the permission away. */
static bool holds_private_key(const char *path)
{
    static const char *const marks[] = {"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----",
                                        "PuTTY-User-Key-File", "AGE-SECRET-KEY-"};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW);
    AUTO_BUFFER struct buffer content = {0};

    if (fd < 0 || (!storage_read_fd(fd, KEY_FILE_READ_MAX, &content) && errno != EFBIG))
        return true;
    if (content.length > KEY_FILE_READ_MAX)
        buffer_truncate(&content, KEY_FILE_READ_MAX);
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (memmem(buffer_text(&content), content.length, marks[i], strlen(marks[i])) != NULL)
            return true;
    }
    return is_der_key(buffer_slice(&content));
}

static void hide_if_credential(struct plan *plan, const char *relative)
{
    const char *name = path_name(relative);
    const bool by_name = known_is_credential_name(name);
    AUTO_ROUTE struct route route = {0};

    if ((!by_name && !known_is_key_name(name)) ||
        !path_resolve(plan->policy->places.workspace, relative, &route))
        return;
    /* A running sandbox may have locked the folder since the scan read it. */
    if (route.refused || (route.type == S_IFIFO && by_name) ||
        (route.type == S_IFREG && (by_name || holds_private_key(route.real))))
        layout_guard_route(plan, (struct entry){.kind = ENTRY_HIDE, .reason = REASON_FOUND},
                           &route);
}

static bool item_matches(const struct item *item, const char *relative, enum scan_type type)
{
    return item->text[0] != '/' && pattern_matches(item->text, relative, type != SCAN_FILE);
}

static void guard_if_matched(struct plan *plan, enum entry_kind kind, const struct items *patterns,
                             const char *relative, enum scan_type type)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const struct entry model = {
            .kind = kind, .reason = REASON_LINE, .origin = patterns->at[i].origin};
        if (item_matches(&patterns->at[i], relative, type))
            layout_guard(plan, model, plan->policy->places.workspace, relative);
    }
}

static bool is_reported(const struct policy *policy, const char *relative, enum scan_type type)
{
    for (size_t i = 0; i < policy->filesystem.protect.count; i++) {
        if (item_matches(&policy->filesystem.protect.at[i], relative, type))
            return true;
    }
    /* With a HEAD, any folder can pass for a bare repository whose config git obeys. */
    return is_trigger(policy, path_name(relative)) ||
           (has_defaults(policy) && strcmp(path_name(relative), "HEAD") == 0);
}

static void guard_found(void *context, const char *relative, enum scan_type type)
{
    struct plan *plan = ((struct search *)context)->plan;
    const struct policy *policy = plan->policy;
    const char *workspace = policy->places.workspace;
    char path[PATH_MAX];

    if (!path_join(path, workspace, relative)) {
        plan->scan.complete = false;
        return;
    }
    if (type == SCAN_LOCKED) {
        const struct entry locked = {.kind = ENTRY_HIDE, .reason = REASON_LOCKED, .locked = true};
        list_add(&plan->triggers, slice_of(relative));
        layout_guard(plan, locked, workspace, relative);
        return;
    }
    guard_if_matched(plan, ENTRY_HIDE, &policy->filesystem.hide, relative, type);
    guard_if_matched(plan, ENTRY_PROTECT, &policy->filesystem.protect, relative, type);
    if (is_reported(policy, relative, type))
        list_add(&plan->triggers, slice_of(relative));
    if (has_defaults(policy))
        hide_if_credential(plan, relative);
    if (!is_trigger(policy, path_name(relative)))
        return;
    if (strcmp(path_name(relative), ".git") != 0)
        layout_guard(plan, (struct entry){.kind = ENTRY_PROTECT, .reason = REASON_TRIGGER},
                     workspace, relative);
    else
        propose_repository(plan, path);
}

/* A plain name also stands for that path, so that it is covered if the host makes it later. */
static void guard_plain_names(struct plan *plan, enum entry_kind kind, const struct items *patterns)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const struct item *item = &patterns->at[i];
        const struct entry model = {.kind = kind, .reason = REASON_LINE, .origin = item->origin};
        if (item->text[0] != '/' && !path_has_wildcards(item->text))
            layout_guard(plan, model, plan->policy->places.workspace, item->text);
    }
}

static bool make_stamp(const struct policy *policy, uint64_t *stamp)
{
    const struct items *const lists[] = {&policy->filesystem.hide, &policy->filesystem.protect};
    AUTO_BUFFER struct buffer text = {0};
    uint64_t digest[PATH_DIGEST_WORDS];

    buffer_printf(&text, "%s %d", PACKAGE_STRING, NAMES_EDITION);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            buffer_add_byte(&text, '\0');
            buffer_add_text(&text, lists[list]->at[i].text);
        }
    }
    if (text.failed || !path_digest(buffer_slice(&text), digest))
        return false;
    *stamp = digest[0];
    return true;
}

static bool has_patterns(const struct items *items)
{
    for (size_t i = 0; i < items->count; i++) {
        if (items->at[i].text[0] != '/')
            return true;
    }
    return false;
}

static bool announce_incomplete(struct plan *plan, struct fault *fault)
{
    static const char advice[] = "name a smaller one with --workspace";
    const struct policy *policy = plan->policy;
    const bool strict = policy->sandbox.mode == MODE_STRICT;

    if (strict || has_patterns(&policy->filesystem.hide) ||
        has_patterns(&policy->filesystem.protect))
        return fault_set(fault,
                         "%s needs the whole workspace searched, but it "
                         "has over %d folders or one that cannot be read: %s",
                         strict ? "strict mode" : "a hide or protect pattern", SCAN_FOLDERS_MAX,
                         advice);
    list_printf(&plan->warnings,
                "the workspace has over %d folders or one that cannot be read, so files deep in it "
                "may not be hidden or protected: %s",
                SCAN_FOLDERS_MAX, advice);
    return true;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

bool propose_workspace(struct plan *plan, struct fault *fault)
{
    const struct policy *policy = plan->policy;
    struct search search = {.policy = policy, .plan = plan};
    struct scan *scan = &plan->scan;
    char file[PATH_MAX];

    if (policy->places.workspace == NULL)
        return true;
    *scan = (struct scan){.root = policy->places.workspace,
                          .context = &search,
                          .wants = wants,
                          .found = guard_found,
                          .most_folders = SCAN_FOLDERS_MAX};
    if (!make_stamp(policy, &scan->stamp))
        return fault_memory(fault);
    guard_plain_names(plan, ENTRY_HIDE, &policy->filesystem.hide);
    guard_plain_names(plan, ENTRY_PROTECT, &policy->filesystem.protect);
    if (!path_join(file, plan->folder, LAYOUT_SCAN_FILE) ||
        !storage_read(file, SCAN_MEMORY_MAX, &scan->memory, fault))
        buffer_free(&scan->memory);

    const bool ran = scan_run(scan);
    scan->context = NULL;
    if (!ran)
        return fault_errno(fault, "cannot search the workspace %s", scan->root);
    if (plan->triggers.count > 1)
        qsort(plan->triggers.at, plan->triggers.count, sizeof(*plan->triggers.at), compare_names);
    return scan->complete || announce_incomplete(plan, fault);
}

static void note_if_new(void *context, const char *relative, enum scan_type type)
{
    const struct search *search = context;
    const struct list *earlier = search->earlier;
    struct list *names = type == SCAN_LOCKED ? &search->news->locked : &search->news->names;

    if (names->count < LAYOUT_ENTRIES_MAX &&
        (type == SCAN_LOCKED || is_reported(search->policy, relative, type)) &&
        (earlier->count == 0 || bsearch(&relative, earlier->at, earlier->count,
                                        sizeof(*earlier->at), compare_names) == NULL))
        list_add(names, slice_of(relative));
}

bool workspace_find_news(const struct plan *plan, struct workspace_news *news)
{
    struct search search = {.policy = plan->policy, .earlier = &plan->triggers, .news = news};
    struct scan scan = plan->scan;

    if (scan.root == NULL)
        return true;
    scan.context = &search;
    scan.found = note_if_new;
    scan.memory = (struct buffer){0};
    buffer_add(&scan.memory, buffer_slice(&plan->scan.memory));

    const bool ran = scan_run(&scan);
    buffer_free(&scan.memory);
    news->outgrown = ran && plan->scan.complete && !scan.complete;
    return ran;
}

void workspace_news_free(struct workspace_news *news)
{
    list_free(&news->names);
    list_free(&news->locked);
}
