#include "launcher/workspace/git/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    WAIT_MS = 10000,
    /* An answer starts with NUL, "#", the config's digest and NUL. No setting starts with "#". */
    HEADING_BYTES = 2 + PATH_DIGEST_WORDS * 16 + 1,
};

bool git_settings_read(const char *real, struct buffer *config)
{
    AUTO_CLOSE int fd = tree_open_file(AT_FDCWD, real);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    errno = EINVAL;
    return S_ISREG(status.st_mode) && storage_read_fd(fd, GIT_SETTINGS_FILE_MAX, config);
}

static void add_all(struct slice listing, struct list *settings)
{
    for (struct slice setting; slice_cut(&listing, '\0', &setting) && setting.length > 0;)
        list_add(settings, setting);
}

bool git_settings_ask(struct git_settings *reader, struct slice config, struct list *settings,
                      struct fault *fault)
{
    AUTO_BUFFER struct buffer listing = {0};
    AUTO_LIST struct list variables = {0};
    const struct git_command command = {
        .words = GIT_WORDS("config", "--file", "-", "--no-includes", "--list", "--null"),
        .variables = &variables,
        .input = config,
        .output = &listing,
        .output_max = GIT_SETTINGS_MEMORY_MAX,
        .wait_ms = WAIT_MS,
        .asks_for_config = true};

    if (config.length == 0)
        return true;
    /* A mistake in another file must not keep this one from being read. */
    list_set_variable(&variables, "GIT_CONFIG_GLOBAL", "/dev/null");
    list_set_variable(&variables, "GIT_CONFIG_NOSYSTEM", "1");
    if (reader->git.program.length == 0 && !git_find(reader->policy, &reader->git, fault))
        return false;
    if (git_run(&reader->git, &command, fault) != 0) {
        errno = EINVAL;
        return false;
    }
    add_all(buffer_slice(&listing), settings);
    return !settings->failed || fault_memory(fault);
}

bool git_settings_mention(struct slice config, const char *word)
{
    const size_t length = strlen(word);

    for (size_t at = 0; at + length <= config.length; at++) {
        if ((config.at[at] | ' ') == (word[0] | ' ') &&
            slice_is_nocase((struct slice){config.at + at, length}, word))
            return true;
    }
    return false;
}

/* Whether an http URL in `text` has a user's name, and with `password` a password too. */
static bool has_url_with_user(struct slice text, bool password)
{
    for (const char *at;
         text.length > 0 && (at = memmem(text.at, text.length, "://", 3)) != NULL;) {
        const struct slice before = {text.at, (size_t)(at - text.at)};
        struct slice user = text = slice_skip(text, before.length + 3);
        size_t length = 0;
        while (length < user.length && strchr("@/\n", user.at[length]) == NULL)
            length++;
        const bool has_user = length < user.length && user.at[length] == '@';
        user.length = length;
        if (has_user && !slice_ends(before, "ssh") && (!password || slice_has(user, ':')))
            return true;
    }
    return false;
}

bool git_settings_hold_credential(struct slice config)
{
    return has_url_with_user(config, true) || (git_settings_mention(config, "extraheader") &&
                                               git_settings_mention(config, "authorization"));
}

/* In an http URL even a lone user name may be a token. */
bool git_settings_may_be_secret(const char *setting)
{
    static const char *const words[] = {"token",       "pass",   "secret", "apikey", "api-key",
                                        "extraheader", "cookie", "oauth",  "proxy"};
    const char *end = strchrnul(setting, '\n');
    const char *dot = memrchr(setting, '.', (size_t)(end - setting));
    const char *name = dot != NULL ? dot : setting;

    if (git_settings_value(setting, "include*.path") != NULL)
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (git_settings_mention((struct slice){name, (size_t)(end - name)}, words[i]))
            return true;
    }
    return strncasecmp(setting, "credential.", strlen("credential.")) == 0 ||
           has_url_with_user(slice_of(setting), false);
}

static bool find_answer(const struct buffer *memory, struct slice heading, struct list *settings)
{
    const char *found = memmem(buffer_text(memory), memory->length, heading.at, heading.length);

    if (found != NULL)
        add_all(slice_skip(buffer_slice(memory), (size_t)(found - memory->at) + heading.length),
                settings);
    return found != NULL;
}

bool git_settings_recall(struct git_settings *reader, struct slice config, struct list *settings,
                         struct fault *fault)
{
    AUTO_LIST struct list all = {0};
    uint64_t digest[PATH_DIGEST_WORDS];
    char text[HEADING_BYTES] = "";
    const struct slice heading = {text, sizeof(text)};

    if (!path_digest(config, digest))
        return fault_memory(fault);
    (void)snprintf(text + 1, sizeof(text) - 1,
                   "#%016" PRIx64 "%016" PRIx64 "%016" PRIx64 "%016" PRIx64, digest[0], digest[1],
                   digest[2], digest[3]);
    if (find_answer(&reader->answers, heading, settings))
        return !settings->failed || fault_memory(fault);
    if (!find_answer(&reader->earlier, heading, &all)) {
        if (reader->asks++ >= GIT_SETTINGS_ASKS_MAX)
            return fault_set(fault, "git has been asked about %d others", GIT_SETTINGS_ASKS_MAX);
        if (!git_settings_ask(reader, config, &all, fault))
            return false;
    }

    const size_t start = reader->answers.length;
    buffer_add(&reader->answers, heading);
    for (size_t i = 0; i < all.count; i++) {
        if (git_settings_may_be_secret(all.at[i]))
            continue;
        list_add(settings, slice_of(all.at[i]));
        buffer_add(&reader->answers, (struct slice){all.at[i], strlen(all.at[i]) + 1});
    }
    if (reader->answers.length > GIT_SETTINGS_MEMORY_MAX)
        buffer_truncate(&reader->answers, start);
    return !(all.failed || settings->failed || reader->answers.failed) || fault_memory(fault);
}

void git_settings_free(struct git_settings *reader)
{
    git_free(&reader->git);
    buffer_free(&reader->earlier);
    buffer_free(&reader->answers);
}

const char *git_settings_value(const char *setting, const char *pattern)
{
    const char *end = strchrnul(setting, '\n');
    char key[PATH_MAX];

    if (!slice_copy((struct slice){setting, (size_t)(end - setting)}, key, sizeof(key))) {
        /* A long condition must not keep an include from being seen, so only its middle is cut. */
        memcpy(key + sizeof(key) / 2, end - (sizeof(key) / 2 - 1), sizeof(key) / 2 - 1);
    }
    if (fnmatch(pattern, key, 0) != 0)
        return NULL;
    return *end == '\n' ? end + 1 : "true";
}

static void add_quoted(struct slice text, struct buffer *config)
{
    buffer_add_byte(config, '"');
    for (size_t i = 0; i < text.length; i++) {
        if (strchr("\\\"\n", text.at[i]) != NULL)
            buffer_add_byte(config, '\\');
        buffer_add(config, text.at[i] == '\n' ? slice_of("n") : (struct slice){text.at + i, 1});
    }
    buffer_add_byte(config, '"');
}

void git_settings_write(struct slice key, const char *value, struct buffer *config)
{
    struct slice section;

    if (!slice_cut(&key, '.', &section))
        return;

    const char *dot = memrchr(key.at, '.', key.length);
    const struct slice name = dot != NULL ? slice_skip(key, (size_t)(dot - key.at) + 1) : key;
    buffer_printf(config, "[%.*s%s", SLICE_ARGS(section), dot != NULL ? " " : "");
    if (dot != NULL)
        add_quoted((struct slice){key.at, (size_t)(dot - key.at)}, config);
    buffer_printf(config, "]\n\t%.*s%s", SLICE_ARGS(name), value != NULL ? " = " : "");
    if (value != NULL)
        add_quoted(slice_of(value), config);
    buffer_add_byte(config, '\n');
}
