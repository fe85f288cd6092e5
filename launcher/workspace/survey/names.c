/* Surveys the workspace for names that matter: credentials, files that run code, and patterns. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/store.h"
#include "launcher/workspace/survey/steps.h"
#include "policy/base/storage.h"
#include "policy/files/pattern.h"

enum {
    KEY_FILE_READ_MAX = 1 << 20,
    /* Raise it when the names in known.c change, so that earlier scans are forgotten. */
    NAMES_EDITION = 4,
};

struct search {
    const struct policy *policy;
    struct survey *survey; /* at launch, with `fault` and `refused` */
    struct fault *fault;
    bool refused;
    const struct list *known_names; /* afterwards, with `news` */
    struct survey_news *news;
};

static bool may_end_in(const struct items *patterns, const char *name)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (!path_is_absolute(patterns->at[i].text) &&
            pattern_may_end_in(patterns->at[i].text, name))
            return true;
    }
    return false;
}

static bool is_head(const char *name)
{
    char folded[PATH_MAX] UNZEROED;

    return strcmp(known_fold(name, folded), naming_may_ignore_case ? "head" : "HEAD") == 0;
}

static bool wants(void *context, const char *listed)
{
    const struct policy *policy = ((const struct search *)context)->policy;
    char folded[PATH_MAX] UNZEROED;
    const char *name = known_fold(listed, folded);

    return known_has(known_triggers, name) || known_has(known_github_triggers, name) ||
           known_has(known_reported, name) || strcmp(name, ".git") == 0 || is_head(name) ||
           known_is_credential_name(name) || known_is_key_name(name) ||
           may_end_in(&policy->filesystem.hide, listed) ||
           may_end_in(&policy->filesystem.protect, listed);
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

static void add_if_credential(struct survey *survey, const char *relative)
{
    const char *workspace = survey->policy->places.workspace;
    const char *name = path_name(relative);
    const bool by_name = known_is_credential_name(name);
    AUTO_ROUTE struct route route = {0};

    if ((!by_name && !known_is_key_name(name)) || !path_resolve(workspace, relative, &route))
        return;
    /* A running sandbox may have locked the folder since the scan read it. */
    if (!route.refused && !(route.type == S_IFIFO && by_name) &&
        !(route.type == S_IFREG && (by_name || holds_private_key(route.real))))
        return;
    facts_add_guard(survey, (struct fact){.reason = REASON_WORKSPACE_CREDENTIAL}, workspace,
                    relative);
    /* A sandbox could make such a link to be rid of a program, or of an agent's settings. */
    if (by_name && route.links.count > 0 && strcasestr(path_name(route.real), "env") == NULL &&
        !known_is_credential_name(path_name(route.real)) && !survey->manifest.failed)
        list_printf(
            &survey->manifest.warnings,
            "%s is hidden, since the link %s leads there: remove the link if it is not yours",
            route.real, relative);
}

static bool item_matches(const struct item *item, const char *relative, bool is_folder)
{
    return !path_is_absolute(item->text) && pattern_matches(item->text, relative, is_folder);
}

static bool any_matches(const struct items *patterns, const char *relative, bool is_folder)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (item_matches(&patterns->at[i], relative, is_folder))
            return true;
    }
    return false;
}

/* Why tools outside would run code from this path; REASON_WORKSPACE if they would not. */
static enum file_reason code_reason(const char *listed)
{
    char folded[PATH_MAX] UNZEROED;
    const char *relative = known_fold(listed, folded);
    const char *name = path_name(relative);

    if (strcmp(name, ".git") == 0)
        return REASON_GIT_CONTROL;
    if (strcmp(name, ".postern.ini") == 0)
        return REASON_WORKSPACE_POLICY;

    const struct slice folder = {relative, (size_t)(name - relative)};
    if ((slice_is(folder, ".github/") || slice_ends(folder, "/.github/")) &&
        known_has(known_github_triggers, name))
        return REASON_RUNS_CODE;
    if (known_has(known_reported, name))
        return REASON_REPORTED;
    return known_has(known_triggers, name) ? REASON_RUNS_CODE : REASON_WORKSPACE;
}

enum file_reason survey_judge_name(const struct policy *policy, const char *relative,
                                   bool is_folder)
{
    if (any_matches(&policy->filesystem.hide, relative, is_folder))
        return REASON_HIDE_LINE;
    if (any_matches(&policy->filesystem.protect, relative, is_folder))
        return REASON_PROTECT_LINE;
    if (!is_folder && known_is_credential_name(path_name(relative)))
        return REASON_WORKSPACE_CREDENTIAL;
    return code_reason(relative);
}

/* Whether the user is told at the end of a run that this name is new. */
static bool is_reported(const struct policy *policy, const char *relative, enum scan_type type)
{
    /* With a HEAD, any folder can pass for a bare repository whose config git obeys. */
    const enum file_reason reason =
        is_head(path_name(relative)) ? REASON_GIT_CONTROL : code_reason(relative);

    return type == SCAN_LOCKED || type == SCAN_TOO_DEEP ||
           access_is_guard(access_for(policy, reason)) ||
           (reason == REASON_REPORTED && policy->sandbox.mode != MODE_NETWORK) ||
           any_matches(&policy->filesystem.protect, relative, type != SCAN_FILE);
}

/* Appends what tells a reported name from any other: for an unguarded one, its content too. */
static void add_key(const struct policy *policy, const char *relative, struct buffer *key)
{
    AUTO_BUFFER struct buffer content = {0};
    uint64_t digest[PATH_DIGEST_WORDS] = {0};
    char path[PATH_MAX];
    struct fault ignored;

    buffer_add_text(key, relative);
    if (code_reason(relative) != REASON_REPORTED ||
        !path_join(path, policy->places.workspace, relative))
        return;
    /* One that is too large or unreadable differs from one that was not, and is reported once. */
    if (storage_read(path, KEY_FILE_READ_MAX, &content, &ignored))
        key->failed |= !path_digest(buffer_slice(&content), digest);
    buffer_printf(key, "/%" PRIx64 "-%" PRIx64, digest[0], digest[1]);
}

static void add_if_matched(struct survey *survey, enum file_reason reason,
                           const struct items *patterns, const char *relative, enum scan_type type)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const struct fact model = {.reason = reason, .origin = patterns->at[i].origin};
        if (item_matches(&patterns->at[i], relative, type != SCAN_FILE))
            facts_add_guard(survey, model, survey->policy->places.workspace, relative);
    }
}

static void add_unsearched(struct survey *survey, const char *relative, enum scan_type type)
{
    const struct fact model = {.reason = type == SCAN_LOCKED ? REASON_LOCKED : REASON_TOO_DEEP};

    facts_add_guard(survey, model, survey->policy->places.workspace, relative);
    if (type == SCAN_TOO_DEEP && !survey->manifest.failed)
        list_printf(&survey->manifest.warnings,
                    "a folder is hidden whole, since its path has over %d bytes and cannot be "
                    "searched for credentials: %.250s...",
                    SCAN_PATH_MAX, relative);
}

static void add_found(void *context, const char *relative, enum scan_type type)
{
    struct search *search = context;
    struct survey *survey = search->survey;
    const struct policy *policy = survey->policy;
    const char *workspace = policy->places.workspace;
    const enum file_reason reason = code_reason(relative);
    char work_tree[PATH_MAX];

    if (is_reported(policy, relative, type)) {
        AUTO_BUFFER struct buffer key = {0};
        add_key(policy, relative, &key);
        list_add(&survey->known_names, buffer_slice(&key));
    }
    if (type == SCAN_LOCKED || type == SCAN_TOO_DEEP) {
        add_unsearched(survey, relative, type);
        return;
    }
    add_if_matched(survey, REASON_HIDE_LINE, &policy->filesystem.hide, relative, type);
    add_if_matched(survey, REASON_PROTECT_LINE, &policy->filesystem.protect, relative, type);
    if (facts_wanted(survey, REASON_WORKSPACE_CREDENTIAL))
        add_if_credential(survey, relative);
    if (reason == REASON_GIT_CONTROL)
        search->refused |= !path_join(work_tree, workspace, relative) || !path_up(work_tree) ||
                           !survey_git(survey, work_tree, search->fault);
    else if (reason != REASON_WORKSPACE && facts_wanted(survey, reason))
        facts_add_guard(survey, (struct fact){.reason = reason}, workspace, relative);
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
        if (!path_is_absolute(items->at[i].text))
            return true;
    }
    return false;
}

static bool announce_incomplete(struct survey *survey, struct fault *fault)
{
    static const char advice[] = "name a smaller one with --workspace";
    const struct policy *policy = survey->policy;
    const bool strict = policy->sandbox.mode == MODE_STRICT;

    if (strict || has_patterns(&policy->filesystem.hide) ||
        has_patterns(&policy->filesystem.protect))
        return fault_set(fault,
                         "%s needs the whole workspace searched, but it "
                         "has over %d folders or one that cannot be read: %s",
                         strict ? "strict mode" : "a hide or protect pattern", SCAN_FOLDERS_MAX,
                         advice);
    list_printf(&survey->manifest.warnings,
                "the workspace has over %d folders or one that cannot be read, so files deep in it "
                "may not be hidden or protected: %s",
                SCAN_FOLDERS_MAX, advice);
    return true;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

bool survey_names(struct survey *survey, struct fault *fault)
{
    const struct policy *policy = survey->policy;
    struct search search = {.policy = policy, .survey = survey, .fault = fault};
    struct scan *scan = &survey->scan;
    struct list *names = &survey->known_names;
    char file[PATH_MAX];

    if (policy->places.workspace == NULL)
        return true;
    *scan = (struct scan){.root = policy->places.workspace,
                          .context = &search,
                          .wants = wants,
                          .found = add_found,
                          .most_folders = SCAN_FOLDERS_MAX};
    if (!make_stamp(policy, &scan->stamp))
        return fault_memory(fault);
    if (!path_join(file, survey->folder, STORE_SCAN) ||
        !storage_read(file, SCAN_MEMORY_MAX, &scan->memory, fault))
        buffer_free(&scan->memory);

    const bool ran = scan_run(scan);
    scan->context = NULL;
    if (!ran)
        return fault_errno(fault, "cannot search the workspace %s", scan->root);
    if (names->count > 1)
        qsort(names->at, names->count, sizeof(*names->at), compare_names);
    return !search.refused && (scan->complete || announce_incomplete(survey, fault));
}

static void note_if_new(void *context, const char *relative, enum scan_type type)
{
    const struct search *search = context;
    const struct list *known = search->known_names;
    struct list *names =
        code_reason(relative) == REASON_REPORTED ? &search->news->edited : &search->news->names;
    AUTO_BUFFER struct buffer key = {0};

    if (type == SCAN_LOCKED || type == SCAN_TOO_DEEP)
        names = &search->news->unsearched;
    if (names->count == MANIFEST_FACTS_MAX || !is_reported(search->policy, relative, type))
        return;
    add_key(search->policy, relative, &key);

    const char *text = buffer_text(&key);
    if (known->count == 0 ||
        bsearch(&text, known->at, known->count, sizeof(*known->at), compare_names) == NULL)
        list_add(names, slice_of(relative));
}

bool survey_find_news(const struct survey *survey, struct survey_news *news)
{
    struct search search = {
        .policy = survey->policy, .known_names = &survey->known_names, .news = news};
    struct scan scan = survey->scan;

    if (scan.root == NULL)
        return true;
    scan.context = &search;
    scan.found = note_if_new;
    scan.memory = (struct buffer){0};
    buffer_add(&scan.memory, buffer_slice(&survey->scan.memory));

    const bool ran = scan_run(&scan);
    buffer_free(&scan.memory);
    news->outgrown = ran && survey->scan.complete && !scan.complete;
    return ran;
}
