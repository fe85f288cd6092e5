/*
 * All that the rest of postern knows of how a command is confined: a request says what is wanted,
 * and findings say what was enforced. Each system has a folder that implements this header.
 */
#pragma once

#include <event2/event.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "logs/record.h"
#include "policy/config/policy.h"
#include "policy/files/attempt.h"
#include "policy/net/endpoints.h"

struct view;
struct sandbox;

/* What is wanted. */

/* Asks for a terminal of the sandbox's own, in place of the standard streams that are marked. */
struct sandbox_terminal {
    bool streams[3];
    struct termios modes;
    struct winsize size;
};

struct sandbox_events {
    void *context;
    /* A socket for the proxy to serve. Descriptors given to these three are the callee's. */
    void (*on_socket)(void *context, enum proxy_socket kind, int fd);
    /* A connection for the proxy: see proxy_serve. */
    void (*on_connection)(void *context, int fd, const struct target *target);
    /* The listener that INSIDE_VARIABLE names. */
    void (*on_inside_listener)(void *context, int fd);
    void (*on_notice)(void *context, const char *text);
    /* The command was stopped by a signal, as by Ctrl-Z. */
    void (*on_stop)(void *context);
    /* The command has ended. `status` is postern's own; `why`, if not NULL, is for the user. */
    void (*on_exit)(void *context, int status, const char *why);
    /* If set, the sandbox traces: it reports the paths used inside, some more than once. */
    void (*on_attempt)(void *context, const struct attempt *attempt);
    /* In place of `on_socket`, if programs outside can reach the front: see proxy_adopt_shared. */
    void (*on_shared_front)(void *context, int fd, const char *token);
};

/* The policy and the view outlive the sandbox. */
struct sandbox_request {
    const struct policy *policy;
    const struct view *view;
    char *const *words;
    const struct list *variables;            /* set last, over the filtered environment */
    struct slice authority;                  /* a PEM certificate to trust inside; may be empty */
    const struct sandbox_terminal *terminal; /* NULL: the streams pass through, in a new session */
    struct sandbox_events events;
};

/*
 * Picks an isolation and starts the command in it, wholly confined or not at all. What that
 * isolation cannot enforce is refused here, or told through `on_notice`. Any event may come before
 * this returns, but for `on_stop` and `on_exit`. The sandbox dies with the caller.
 */
struct sandbox *sandbox_start(struct event_base *base, const struct sandbox_request *request,
                              struct fault *fault);

/* What was enforced. */

enum grade {
    GRADE_FAILED, /* postern cannot run, or a guard did not hold */
    GRADE_WEAKER,
    GRADE_OK,
};

/* How well something holds, in the system's own words, for a person. */
struct finding {
    enum grade grade;
    struct fault detail;
    const char *fix; /* a constant, or NULL */
};

/* What a sandbox promises on every system, where its policy asks for it. */
enum promise {
    PROMISE_ISOLATION,   /* the best that the system has; the detail is its name */
    PROMISE_NETWORK,     /* the proxy is the only route */
    PROMISE_TRANSPARENT, /* programs that ignore the proxy variables reach it too */
    PROMISE_SOCKETS,     /* local sockets outside cannot be reached, and those inside can */
    PROMISE_PRIVILEGES,  /* none is held, and none can be gained */
    PROMISE_PROCESSES,   /* those outside are out of sight and reach */
    PROMISE_HIDING,      /* a file can be hidden inside a folder that is writable */
    PROMISE_LIMITS,      /* they hold for the whole tree of processes */
    PROMISE_COUNT,
};

void sandbox_describe(const struct sandbox *sandbox, struct finding findings[PROMISE_COUNT]);

/* Tries each of the system's mechanisms by itself, with no sandbox, and reports it by name. */
void sandbox_examine_host(void (*report)(void *context, const char *name,
                                         const struct finding *finding),
                          void *context);

/* For a process inside that tests its confinement: whether it holds or can gain a privilege. */
bool sandbox_leaves_privilege(void);

/* Whether servers inside listen on the host's own loopback, and so need no publishing. */
bool sandbox_shares_loopback(const struct sandbox *sandbox);

/* A running sandbox. */

/* The master side of the terminal that was asked for, or -1. The caller closes it. */
int sandbox_take_terminal(struct sandbox *sandbox);

/* Signals the command, or with `whole_group` its process group. */
void sandbox_signal(struct sandbox *sandbox, int signal, bool whole_group);

/* Signals every process inside. From then on `on_exit` waits for the last of them to end. */
void sandbox_signal_all(struct sandbox *sandbox, int signal);

/* Ends every process inside, without waiting. `on_exit` follows. */
void sandbox_kill(struct sandbox *sandbox);

/* Follows new rules, such as a new localhost:PORT. They stay valid until the next call. */
void sandbox_reload(struct sandbox *sandbox, const struct rules *rules);

/* A new non-blocking TCP socket in the sandbox's network, or -1 with errno set. */
int sandbox_socket(struct sandbox *sandbox, int family);

struct sandbox_server {
    uint16_t port;
    char program[RECORD_NAME_SIZE]; /* the name that it gives itself */
};

/* Lists the TCP ports that programs inside listen on, each once. Returns how many it wrote. */
size_t sandbox_servers(struct sandbox *sandbox, struct sandbox_server *servers, size_t most);

/* Names the program inside that has this socket, in one printable word. Empty if none is found. */
void sandbox_program(struct sandbox *sandbox, const struct socket_ends *ends,
                     char name[RECORD_NAME_SIZE]);

/*
 * Opens a session: one more command, exactly as confined as the first and with its environment.
 * Returns a message socket, or -1. On it go one session_request and then any number of
 * session_signal, and session_event comes back. Closing it hangs the command up.
 */
int sandbox_enter(struct sandbox *sandbox, struct fault *fault);

enum {
    SESSION_WORDS_SIZE = 65536
};

/* It carries a pipe for each standard stream that the terminal does not take. */
struct session_request {
    struct sandbox_terminal terminal; /* none is made if it takes no stream */
    char terminal_type[64];           /* the value of TERM, or empty to keep the sandbox's */
    size_t words_length;              /* 0 for the sandbox's shell */
    char words[SESSION_WORDS_SIZE];   /* NUL after each */
};

struct session_signal {
    int number;
    bool whole_group;
};

struct session_event {
    enum {
        SESSION_STARTED, /* with the terminal's master side, if there is one */
        SESSION_STOPPED,
        SESSION_ENDED,
    } kind;
    int status;       /* at the end: postern's own exit status */
    struct fault why; /* at the end: empty, or a line for the user */
};

/* Leaves no process or temporary file, and reports through `on_notice` what the run left behind. */
void sandbox_free(struct sandbox *sandbox);

/* The name and the main function of the back end's helper process: see policy/base/helper.h. */
extern const char sandbox_process_name[];
int sandbox_process(void);

/*
 * Inside a sandbox: runs a command as bubblewrap would with these options, as far as that can be
 * done there. Returns a status if no command ran. `words` ends with NULL.
 */
int sandbox_bwrap(const char *workspace, char *const *words);
