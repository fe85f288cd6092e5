/*
 * Stands in for bubblewrap inside a sandbox, for agents that wrap each of their commands in it. The
 * real one needs a user namespace. This one makes no namespace and no mount: it runs the command
 * under postern's rules, able to write only where the options would have let it.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "launcher/linux/guards/narrow.h"
#include "launcher/sandbox.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/files/known.h"

enum {
    ARGUMENTS_MAX = 16 << 20,
    FAILED = 1, /* bubblewrap's status for a failure of its own */
};

/* What bubblewrap would have mounted. */
struct mount {
    const char *path;
    bool is_writable;
};

struct wrapping {
    char *const *words;   /* not read yet */
    struct list included; /* the words that --args gave */
    struct mount *mounts; /* in order: a later one covers those beneath it */
    size_t mount_count, mount_capacity;
    const char *workspace;
    const char *name;   /* for the command's argv[0], or NULL */
    const char *folder; /* or NULL */
    struct buffer filter;
    bool has_answered; /* --help or --version */
};

typedef bool option_function(struct wrapping *wrapping, char *const *values, struct fault *fault);

static option_function include_options, print_help;

static bool add_mount(struct wrapping *wrapping, const char *path, bool is_writable,
                      struct fault *fault)
{
    struct mount *grown = list_grow(wrapping->mounts, wrapping->mount_count,
                                    &wrapping->mount_capacity, sizeof(*grown));

    if (grown == NULL)
        return fault_memory(fault);
    wrapping->mounts = grown;
    grown[wrapping->mount_count++] = (struct mount){path, is_writable};
    return true;
}

static bool bind_writable(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    return add_mount(wrapping, values[1], true, fault);
}

static bool bind_read_only(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    return add_mount(wrapping, values[1], false, fault);
}

/* The sandbox's /tmp serves for a new one. Anywhere else an empty folder is meant to hide files. */
static bool mount_temporary(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    return add_mount(wrapping, values[0], strcmp(values[0], "/tmp") == 0, fault);
}

static bool remount_read_only(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    (void)fault;
    for (size_t i = 0; i < wrapping->mount_count; i++)
        wrapping->mounts[i].is_writable &= strcmp(wrapping->mounts[i].path, values[0]) != 0;
    return true;
}

static bool set_variable(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    (void)wrapping;
    return setenv(values[0], values[1], 1) == 0 || fault_errno(fault, "cannot set %s", values[0]);
}

static bool unset_variable(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    (void)wrapping;
    return unsetenv(values[0]) == 0 || fault_errno(fault, "cannot unset %s", values[0]);
}

static bool clear_variables(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    (void)wrapping;
    (void)values;
    return clearenv() == 0 || fault_set(fault, "cannot clear the environment");
}

static bool set_name(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    (void)fault;
    wrapping->name = values[0];
    return true;
}

static bool set_folder(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    (void)fault;
    wrapping->folder = values[0];
    return true;
}

static bool die_with_parent(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    (void)wrapping;
    (void)values;
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 || fault_errno(fault, "cannot watch the parent");
}

static int descriptor_of(const char *text)
{
    uint64_t number = 0;

    return slice_number(slice_of(text), INT_MAX, &number) ? (int)number : -1;
}

static bool read_filter(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    AUTO_CLOSE int fd = descriptor_of(values[0]);

    buffer_truncate(&wrapping->filter, 0);
    return storage_read_fd(fd, BPF_MAXINSNS * sizeof(struct sock_filter), &wrapping->filter) ||
           fault_errno(fault, "cannot read the filter from descriptor %s", values[0]);
}

static bool report_pid(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    AUTO_CLOSE int fd = descriptor_of(values[0]);

    (void)wrapping;
    return dprintf(fd, "{\n    \"child-pid\": %d\n}\n", (int)getpid()) > 0 ||
           fault_errno(fault, "cannot write to descriptor %s", values[0]);
}

/* Agents compare the number with the first version that has the options they need. */
static bool print_version(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    (void)values;
    wrapping->has_answered = true;
    return puts("bubblewrap 0.11.0") >= 0 || fault_errno(fault, "cannot print");
}

/* An option with no function asks for something that postern's own rules take the place of. */
static const struct option_kind {
    const char *name;
    size_t value_count;
    option_function *apply;
} option_kinds[] = {
    {"--bind", 2, bind_writable},
    {"--bind-try", 2, bind_writable},
    {"--dev-bind", 2, bind_writable},
    {"--dev-bind-try", 2, bind_writable},
    {"--bind-fd", 2, bind_writable},
    {"--ro-bind", 2, bind_read_only},
    {"--ro-bind-try", 2, bind_read_only},
    {"--ro-bind-fd", 2, bind_read_only},
    {"--tmpfs", 1, mount_temporary},
    {"--remount-ro", 1, remount_read_only},
    {"--setenv", 2, set_variable},
    {"--unsetenv", 1, unset_variable},
    {"--clearenv", 0, clear_variables},
    {"--argv0", 1, set_name},
    {"--chdir", 1, set_folder},
    {"--die-with-parent", 0, die_with_parent},
    {"--seccomp", 1, read_filter},
    {"--info-fd", 1, report_pid},
    {"--args", 1, include_options},
    {"--help", 0, print_help},
    {"--version", 0, print_version},
    {"--ro-bind-data", 2, NULL},
    {"--symlink", 2, NULL},
    {"--dir", 1, NULL},
    {"--dev", 1, NULL},
    {"--proc", 1, NULL},
    {"--perms", 1, NULL},
    {"--size", 1, NULL},
    {"--cap-drop", 1, NULL},
    {"--sync-fd", 1, NULL},
    {"--hostname", 1, NULL},
    {"--as-pid-1", 0, NULL},
    {"--new-session", 0, NULL},
    {"--disable-userns", 0, NULL},
    {"--share-net", 0, NULL},
    {"--unshare-all", 0, NULL},
    {"--unshare-user", 0, NULL},
    {"--unshare-user-try", 0, NULL},
    {"--unshare-pid", 0, NULL},
    {"--unshare-ipc", 0, NULL},
    {"--unshare-net", 0, NULL},
    {"--unshare-uts", 0, NULL},
    {"--unshare-cgroup", 0, NULL},
    {"--unshare-cgroup-try", 0, NULL},
};

/* Agents search this text for the options that they need. */
static bool print_help(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    bool is_printed = puts("usage: bwrap [OPTIONS...] [--] COMMAND [ARGS...]\n"
                           "This is postern's replacement for bubblewrap. It takes:") >= 0;

    (void)values;
    for (size_t i = 0; is_printed && i < COUNT_OF(option_kinds); i++)
        is_printed = printf("    %s\n", option_kinds[i].name) >= 0;
    wrapping->has_answered = true;
    return is_printed || fault_errno(fault, "cannot print");
}

static bool read_options(struct wrapping *wrapping, struct fault *fault)
{
    while (wrapping->words[0] != NULL && wrapping->words[0][0] == '-' && !wrapping->has_answered) {
        const char *name = *wrapping->words++;
        char *const *values = wrapping->words;
        const struct option_kind *kind = option_kinds;

        if (strcmp(name, "--") == 0)
            break;
        while (kind < option_kinds + COUNT_OF(option_kinds) && strcmp(kind->name, name) != 0)
            kind++;
        if (kind == option_kinds + COUNT_OF(option_kinds))
            return fault_set(
                fault, "%s cannot be done inside postern: turn the agent's own sandbox off", name);
        for (size_t i = 0; i < kind->value_count; i++)
            if (*wrapping->words++ == NULL)
                return fault_set(fault, "%s lacks a value", name);
        if (kind->apply != NULL && !kind->apply(wrapping, values, fault))
            return false;
    }
    return true;
}

static bool include_options(struct wrapping *wrapping, char *const *values, struct fault *fault)
{
    AUTO_CLOSE int fd = descriptor_of(values[0]);
    AUTO_BUFFER struct buffer text = {0};
    char *const *later = wrapping->words;
    struct slice word;

    if (wrapping->included.count > 0)
        return fault_set(fault, "--args may be given once");
    if (!storage_read_fd(fd, ARGUMENTS_MAX, &text))
        return fault_errno(fault, "cannot read options from descriptor %s", values[0]);
    for (struct slice rest = buffer_slice(&text); rest.length > 0;) {
        (void)slice_cut(&rest, '\0', &word);
        list_add(&wrapping->included, word);
    }
    if (wrapping->included.failed || wrapping->included.count == 0)
        return !wrapping->included.failed || fault_memory(fault);
    wrapping->words = wrapping->included.at;

    const bool is_read = read_options(wrapping, fault);
    wrapping->words = later;
    return is_read;
}

static bool is_covered(const struct wrapping *wrapping, size_t index)
{
    for (size_t later = index + 1; later < wrapping->mount_count; later++)
        if (path_within(wrapping->mounts[index].path, wrapping->mounts[later].path))
            return true;
    return false;
}

/* Whether the options leave nothing to write at the workspace or beneath it. */
static bool asks_for_read_only(const struct wrapping *wrapping)
{
    bool is_writable = false;

    for (size_t i = 0; i < wrapping->mount_count; i++) {
        const struct mount *mount = &wrapping->mounts[i];
        if (path_within(wrapping->workspace, mount->path))
            is_writable = mount->is_writable;
        else if (path_within(mount->path, wrapping->workspace))
            is_writable |= mount->is_writable;
    }
    return !is_writable;
}

/* Landlock cannot take back part of a grant: a read-only workspace costs the folders above it. */
static void add_writable(const struct wrapping *wrapping, const char *path, bool is_read_only,
                         struct list *writable)
{
    char real[PATH_MAX];

    if (realpath(path, real) != NULL && !(is_read_only && (path_within(wrapping->workspace, real) ||
                                                           path_within(real, wrapping->workspace))))
        list_add(writable, slice_of(real));
}

static bool confine(const struct wrapping *wrapping, struct fault *fault)
{
    static const char *const more_devices[] = {"/dev/ptmx", "/dev/pts", "/dev/shm"};
    AUTO_LIST struct list writable = {0};
    const bool is_read_only = asks_for_read_only(wrapping);

    /* Agents run `true` to see whether bubblewrap works at all. */
    if (!narrow_is_possible())
        return !is_read_only || (access(wrapping->workspace, W_OK) != 0 && errno == EROFS) ||
               strcmp(wrapping->words[0], "/bin/true") == 0 ||
               strcmp(wrapping->words[0], "/usr/bin/true") == 0 ||
               fault_set(fault, "this kernel cannot keep one command from writing the workspace, "
                                "as the agent's read-only mode needs: use postern run --read-only");
    for (size_t i = 0; i < wrapping->mount_count; i++)
        if (wrapping->mounts[i].is_writable && !is_covered(wrapping, i))
            add_writable(wrapping, wrapping->mounts[i].path, is_read_only, &writable);
    for (const char *const *device = known_devices; *device != NULL; device++)
        add_writable(wrapping, *device, is_read_only, &writable);
    for (size_t i = 0; i < COUNT_OF(more_devices); i++)
        add_writable(wrapping, more_devices[i], is_read_only, &writable);
    return (!writable.failed || fault_memory(fault)) && narrow_writes(&writable, fault) &&
           (!is_read_only || narrow_metadata(fault));
}

static bool install_filter(const struct buffer *filter, struct fault *fault)
{
    const struct sock_fprog program = {
        (unsigned short)(filter->length / sizeof(struct sock_filter)), (void *)filter->at};

    return filter->length == 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 ||
           fault_errno(fault, "cannot install the agent's system call filter");
}

/* Returns only on failure. */
static bool execute(const struct wrapping *wrapping, struct fault *fault)
{
    AUTO_LIST struct list words = {0};
    const char *program = wrapping->words[0];

    if (program == NULL)
        return fault_set(fault, "no command was given");
    list_add(&words, slice_of(wrapping->name != NULL ? wrapping->name : program));
    for (char *const *word = wrapping->words + 1; *word != NULL; word++)
        list_add(&words, slice_of(*word));
    if (words.failed)
        return fault_memory(fault);
    if (wrapping->folder != NULL && chdir(wrapping->folder) != 0)
        return fault_errno(fault, "cannot change to %s", wrapping->folder);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return fault_errno(fault, "cannot bar new privileges");
    if (!confine(wrapping, fault) || !install_filter(&wrapping->filter, fault))
        return false;
    (void)execvp(program, words.at);
    return fault_errno(fault, "cannot run %s", program);
}

int sandbox_bwrap(const char *workspace, char *const *words)
{
    struct wrapping wrapping = {.words = words, .workspace = workspace};
    struct fault fault;
    const bool has_succeeded =
        read_options(&wrapping, &fault) && (wrapping.has_answered || execute(&wrapping, &fault));

    if (!has_succeeded)
        fault_say("bwrap: %s", fault.text);
    free(wrapping.mounts);
    list_free(&wrapping.included);
    buffer_free(&wrapping.filter);
    return has_succeeded && fflush(stdout) == 0 ? 0 : FAILED;
}
