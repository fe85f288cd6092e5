#include "policy/config/edit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#include "policy/base/clock.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/config/ini.h"
#include "policy/config/places.h"
#include "policy/config/sources.h"
#include "policy/config/value.h"

enum {
    LOCK_PAUSE_NS = 5000000,
    LOCK_WAIT_S = 10,
};

/* One pass over the file. `out` gets the text up to `copied`, less the items that are removed. */
struct pass {
    struct slice text;
    const struct edit *edit;
    const char *rule; /* canonical */
    struct buffer out;
    size_t copied;
    bool found;
    bool in_section;
    size_t section_end, key_end; /* just past the last such line; 0 if there is none */
    size_t bare_key; /* where in `out` a key starts that has lost all its items, plus 1 */
    size_t bare_key_length;
};

const char *edit_key_name(enum edit_key key)
{
    static const char *const names[] = {
        [EDIT_ALLOW] = "allow", [EDIT_DENY] = "deny", [EDIT_READ] = "read", [EDIT_WRITE] = "write"};

    return names[key];
}

static bool takes_paths(const struct edit *edit)
{
    return edit->key == EDIT_READ || edit->key == EDIT_WRITE;
}

static const char *section_of(const struct edit *edit)
{
    if (edit->command != NULL)
        return "command";
    return takes_paths(edit) ? "filesystem" : "network";
}

bool edit_canonical(const char *rule, struct buffer *out, struct fault *fault)
{
    struct pattern pattern;

    if (rule[0] == '@' && value_is_name(slice_of(rule + 1), "-_."))
        buffer_add_text(out, rule);
    else if (pattern_parse(&pattern, slice_of(rule), fault))
        pattern_format(&pattern, out);
    else
        return false;
    return !out->failed || fault_memory(fault);
}

static void add_canonical_path(const struct edit *edit, struct slice item, struct buffer *out)
{
    struct fault ignored;

    if (!value_expand(item, edit->home, out, &ignored))
        buffer_truncate(out, 0);
    if (path_is_absolute(buffer_text(out)))
        value_tidy_path(out);
}

static bool is_the_rule(const struct pass *pass, struct slice item)
{
    AUTO_BUFFER struct buffer canonical = {0};
    struct pattern pattern;
    struct fault ignored;

    if (takes_paths(pass->edit)) {
        add_canonical_path(pass->edit, item, &canonical);
        return strcmp(buffer_text(&canonical), pass->rule) == 0;
    }
    if (!pattern_parse(&pattern, item, &ignored))
        return slice_is(item, pass->rule);
    pattern_format(&pattern, &canonical);
    return strcmp(buffer_text(&canonical), pass->rule) == 0;
}

static size_t offset_of(const struct pass *pass, const char *at)
{
    return (size_t)(at - pass->text.at);
}

static void copy_until(struct pass *pass, size_t end)
{
    buffer_add(&pass->out, (struct slice){pass->text.at + pass->copied, end - pass->copied});
    pass->copied = end;
}

/* A key with no items left goes, once it is known that no indented line continues it. */
static void drop_bare_key(struct pass *pass)
{
    struct buffer *out = &pass->out;

    if (pass->bare_key == 0 || out->failed)
        return;

    const size_t start = pass->bare_key - 1;
    const size_t end = start + pass->bare_key_length;
    memmove(out->at + start, out->at + end, out->length - end);
    buffer_truncate(out, out->length - pass->bare_key_length);
    pass->bare_key = 0;
}

/* Rewrites a line with only the items in `kept`. Its comment stays. */
static void rewrite_line(struct pass *pass, const struct ini_entry *entry, struct slice kept)
{
    const size_t start = offset_of(pass, entry->whole.at);
    const size_t value_start = offset_of(pass, entry->value.at);
    const struct slice after =
        slice_trim(slice_skip(entry->whole, value_start - start + entry->value.length));
    const bool has_comment = slice_starts(after, "#") || slice_starts(after, ";");

    copy_until(pass, start);
    if (kept.length == 0 && entry->continues && !has_comment) {
        pass->copied += entry->whole.length;
        return;
    }

    const size_t line_start = pass->out.length;
    copy_until(pass, value_start);
    buffer_add(&pass->out, kept);
    pass->copied += entry->value.length;
    if (kept.length == 0 && !entry->continues) {
        /* If the whole key is removed, its comment stays, on a line of its own. */
        copy_until(pass, has_comment ? offset_of(pass, after.at) : start + entry->whole.length);
        pass->bare_key = line_start + 1;
        pass->bare_key_length = pass->out.length - line_start;
    }
}

/* Adds the item to `kept`, unless it is the rule. */
static bool take_item(const struct pass *pass, struct slice item, struct slice as_written,
                      const char *separator, struct buffer *kept)
{
    const bool found = is_the_rule(pass, item);

    if (!found)
        buffer_printf(kept, "%s%.*s", kept->length > 0 ? separator : "", SLICE_ARGS(as_written));
    return found;
}

static bool take_items(struct pass *pass, const struct ini_entry *entry)
{
    AUTO_BUFFER struct buffer kept = {0};
    const char *separator = slice_has(entry->value, ',') ? ", " : " ";
    struct slice rest = entry->value;
    struct slice item;
    bool found = false;

    while (ini_next_item(&rest, true, &item)) {
        AUTO_BUFFER struct buffer scratch = {0};
        struct slice plain = item;
        struct slice host;

        (void)ini_unquote(&plain, &scratch);
        if (takes_paths(pass->edit))
            found |= take_item(pass, plain, item, separator, &kept);
        else /* Quotes may be round several hosts, and none needs them. */
            while (ini_next_item(&plain, true, &host))
                found |= take_item(pass, host, host, separator, &kept);
        kept.failed |= scratch.failed;
    }
    if (kept.length > 0)
        pass->bare_key = 0;
    if (found && pass->edit->remove)
        rewrite_line(pass, entry, buffer_slice(&kept));
    pass->found |= found;
    return !kept.failed;
}

static bool opens_section(const struct edit *edit, const struct ini_entry *heading)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct slice name = heading->argument;

    return value_same_word(heading->section, section_of(edit)) &&
           (edit->command == NULL ||
            (ini_unquote(&name, &scratch) && slice_is(name, edit->command)));
}

static bool take_entry(void *context, const struct ini_entry *entry, struct fault *fault)
{
    struct pass *pass = context;
    const size_t end = offset_of(pass, entry->whole.at) + entry->whole.length;
    const bool is_key = value_same_word(entry->key, edit_key_name(pass->edit->key));
    /* `allow --remove` undoes an allow_private too, or the host would stay allowed. */
    const bool is_private = pass->edit->remove && pass->edit->key == EDIT_ALLOW &&
                            value_same_word(entry->key, "allow_private");

    if (!entry->continues)
        drop_bare_key(pass);
    if (entry->key.length == 0)
        pass->in_section = opens_section(pass->edit, entry);
    if (!pass->in_section)
        return true;
    pass->section_end = end;
    if (is_key)
        pass->key_end = end;
    return !(is_key || is_private) || take_items(pass, entry) || fault_memory(fault);
}

static const char *line_ending(struct slice text)
{
    if (!slice_has(text, '\r'))
        return "\n";
    return slice_has(text, '\n') ? "\r\n" : "\r";
}

static void insert_rule(struct pass *pass)
{
    const struct edit *edit = pass->edit;
    const char *ending = line_ending(pass->text);
    const size_t last_line_end = pass->key_end > 0 ? pass->key_end : pass->section_end;

    copy_until(pass, last_line_end > 0 ? last_line_end : pass->text.length);

    const struct slice before = buffer_slice(&pass->out);
    if (before.length > 0 && before.at[before.length - 1] != ini_line_ending(pass->text))
        buffer_add_text(&pass->out, ending);
    if (last_line_end == 0)
        buffer_printf(&pass->out, "%s[%s%s%s]%s", pass->copied > 0 ? ending : "", section_of(edit),
                      edit->command != NULL ? " " : "", edit->command != NULL ? edit->command : "",
                      ending);
    buffer_printf(&pass->out, "%s = ", edit_key_name(edit->key));
    ini_add_item(&pass->out, slice_of(takes_paths(edit) ? edit->rule : pass->rule));
    buffer_add_text(&pass->out, ending);
}

bool edit_text(struct slice text, const char *name, const struct edit *edit, struct buffer *out,
               bool *changed, struct fault *fault)
{
    AUTO_BUFFER struct buffer rule = {0};
    struct pass pass = {.text = text, .edit = edit};

    if (takes_paths(edit) && !ini_can_hold(slice_of(edit->rule)))
        return fault_set(fault, "a file cannot hold a path with a control character or with both "
                                "kinds of quotes: write ? for those");
    if (takes_paths(edit))
        add_canonical_path(edit, slice_of(edit->rule), &rule);
    else if (!edit_canonical(edit->rule, &rule, fault) && !edit->remove)
        return false; /* What is not a rule can still be removed, as it is spelled. */
    pass.rule = rule.length > 0 ? rule.at : edit->rule;

    const bool read = ini_read(text, name, take_entry, &pass, fault);
    drop_bare_key(&pass);
    *changed = pass.found == edit->remove;
    if (*changed && !edit->remove)
        insert_rule(&pass);
    copy_until(&pass, text.length);
    *out = pass.out;
    return read && (!out->failed || fault_memory(fault));
}

/* Concurrent edits lock the folder, since each edit replaces the file and any lock on it. */
static int lock_folder(const char *folder, struct fault *fault)
{
    const struct timespec pause = {.tv_nsec = LOCK_PAUSE_NS};
    const int64_t deadline = clock_now_ms() + clock_limit("EDIT", LOCK_WAIT_S * INT64_C(1000));
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0) {
        (void)fault_errno(fault, "cannot lock %s for editing", folder);
        return -1;
    }
    do {
        /* Some network file systems cannot lock a folder. The replacement is still atomic. */
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return storage_take(&fd);
        (void)nanosleep(&pause, NULL);
    } while (clock_now_ms() < deadline);
    (void)fault_set(fault, "nothing was changed: another program has held the lock on %s for %d s",
                    folder, LOCK_WAIT_S);
    return -1;
}

bool edit_rule(const struct policy *policy, const struct edit *edit, bool *changed,
               struct fault *fault)
{
    AUTO_BUFFER struct buffer folder = {0};
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer new = {0};
    const char *path = edit->here ? policy->places.here_file : policy->places.user_file;

    if (path == NULL)
        return fault_set(fault, "there is no workspace here: change to a project's folder, or "
                                "give --workspace");
    places_add_folder_of(path, &folder);
    if (!storage_make_folder(buffer_text(&folder), fault))
        return false;

    AUTO_CLOSE int lock = lock_folder(buffer_text(&folder), fault);
    if (lock < 0 || (!storage_read(path, SOURCES_SIZE_MAX, &old, fault) && errno != ENOENT))
        return false;
    if (old.length == 0 && edit->here) {
        buffer_add_text(&old, "# Your own rules for the workspace ");
        buffer_add_visible(&old, slice_of(policy->places.workspace));
        buffer_add_byte(&old, '\n');
    }
    return edit_text(buffer_slice(&old), path, edit, &new, changed, fault) &&
           (!*changed || storage_replace(path, buffer_slice(&new), 0600, fault));
}
