/* What <pwd.h>, <signal.h>, <spawn.h> and <sys/wait.h> declare. */
#pragma once

/*
 * Signals. Ctrl-C is SIGINT. Ctrl-Break, a closed console and a shutdown are SIGTERM. A child that
 * ends raises SIGCHLD. A handler runs on a thread of its own, and no other signal ever arrives.
 */
#define SIGHUP 1
#define SIGQUIT 3
#define SIGKILL 9
#define SIGUSR1 10
#define SIGUSR2 12
#define SIGPIPE 13
#define SIGWINCH 14
#define SIGXFSZ 16
#define SIGCHLD 17
#define SIGCONT 18
#define SIGSTOP 19
#define SIGTSTP 20

int sigemptyset(sigset_t *set);
int sigfillset(sigset_t *set);
int sigaddset(sigset_t *set, int number);
int sigismember(const sigset_t *set, int number);
const char *strsignal(int number);
#undef pthread_sigmask
#define pthread_sigmask(how, set, old) ((void)(set), (void)(old), 0)

/* Only for a child, or with a negative id for all that it started. TERM and KILL both end it. */
int kill(pid_t pid, int number);

#define WNOHANG 1
#define WTERMSIG(status) ((status)&0x7f)
#define WEXITSTATUS(status) (((status) >> 8) & 0xff)
#define WIFEXITED(status) (WTERMSIG(status) == 0)
#define WIFSIGNALED(status) (WTERMSIG(status) != 0)
pid_t waitpid(pid_t pid, int *status, int options);

/* Only the standard streams can be set, and NUL is the only file that can be opened for them. */
typedef struct {
    int streams[3]; /* -1 for NUL */
} posix_spawn_file_actions_t;

typedef struct {
    short flags;
} posix_spawnattr_t;

#define POSIX_SPAWN_SETSID 1 /* away from the console and its Ctrl-C */
#define POSIX_SPAWN_SETSIGMASK 2
#define POSIX_SPAWN_SETSIGDEF 4

int posix_spawn_file_actions_init(posix_spawn_file_actions_t *actions);
int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int fd, int stream);
int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int stream,
                                     const char *path, int flags, mode_t mode);
int posix_spawnattr_init(posix_spawnattr_t *attributes);
int posix_spawnattr_setflags(posix_spawnattr_t *attributes, short flags);
int posix_spawn(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const *words, char *const *variables);

/* Neither holds memory, and a new process inherits nothing about signals. */
#define posix_spawn_file_actions_destroy(actions) ((void)(actions), 0)
#define posix_spawnattr_destroy(attributes) ((void)(attributes), 0)
#define posix_spawnattr_setsigmask(attributes, set) ((void)(attributes), (void)(set), 0)
#define posix_spawnattr_setsigdefault(attributes, set) ((void)(attributes), (void)(set), 0)

/* Names are in capitals, and are found whatever their case. */
#undef environ
#define environ posix_environ
#define getenv posix_getenv
extern char **environ;
char *getenv(const char *name);
int setenv(const char *name, const char *value, int replaces);
int unsetenv(const char *name);

struct passwd {
    char *pw_name, *pw_dir;
};
uid_t geteuid(void);
struct passwd *getpwuid(uid_t user);

#define evthread_use_pthreads evthread_use_windows_threads

#define _SC_NPROCESSORS_ONLN 84
long sysconf(int name);
int usleep(unsigned microseconds);
