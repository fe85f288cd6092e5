#include "proxy/gate/programs.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "policy/net/endpoints.h"
#include "proxy/threads/thread.h"

enum {
    INTERVAL_MS = 1000 / PROGRAMS_PER_SECOND
};

struct programs {
    struct outbox *outbox;
    pthread_mutex_t lock; /* for the rest, and for the waits in the list */
    LIST_HEAD(, program_wait) waits;
    uint32_t last_id;
    int64_t paid_until_ms; /* each lookup moves it on by INTERVAL_MS */
    bool is_stalled;       /* a wait has timed out, and the supervisor has said nothing since */
};

struct programs *programs_new(struct outbox *outbox)
{
    struct programs *programs = calloc(1, sizeof(*programs));

    if (programs != NULL)
        *programs = (struct programs){.outbox = outbox, .lock = PTHREAD_MUTEX_INITIALIZER};
    return programs;
}

static void leave(struct program_wait *wait, bool has_timed_out)
{
    THREAD_LOCK(&wait->programs->lock);

    wait->programs->is_stalled |= has_timed_out && !wait->is_answered;
    LIST_REMOVE(wait, link);
    loop_drop(&wait->answered);
}

static void on_answered(evutil_socket_t fd, short what, void *context)
{
    struct program_wait *wait = context;

    (void)fd;
    (void)what;
    leave(wait, true);
    wait->on_named(wait->context, wait->name);
}

static bool take_turn(struct programs *programs)
{
    const int64_t now = clock_now_ms();
    THREAD_LOCK(&programs->lock);

    if (programs->paid_until_ms < now)
        programs->paid_until_ms = now;
    if (programs->is_stalled ||
        programs->paid_until_ms - now >= (int64_t)PROGRAMS_BURST * INTERVAL_MS)
        return false;
    programs->paid_until_ms += INTERVAL_MS;
    return true;
}

static bool find_ends(int socket, const struct sockaddr *sender, struct socket_ends *ends)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof(peer);

    ends->protocol = sender != NULL ? IPPROTO_UDP : IPPROTO_TCP;
    return (sender != NULL || getpeername(socket, (struct sockaddr *)&peer, &size) == 0) &&
           address_from_socket(sender != NULL ? sender : (const struct sockaddr *)&peer,
                               &ends->from, &ends->from_port) &&
           address_of_socket(socket, &ends->to, &ends->to_port);
}

bool programs_ask(struct programs *programs, int socket, const struct sockaddr *sender,
                  struct program_wait *wait)
{
    struct socket_ends ends = {0};

    if (programs == NULL || !take_turn(programs) || !find_ends(socket, sender, &ends))
        return false;

    THREAD_LOCK(&programs->lock);
    wait->programs = programs;
    wait->id = ++programs->last_id;
    wait->answered = evtimer_new(wait->base, on_answered, wait);
    if (!loop_timer(wait->answered, clock_limit("PROGRAM", PROGRAMS_WAIT_MS)) ||
        !outbox_send(programs->outbox, CONTROL_WHICH_PROGRAM, wait->id,
                     (struct slice){(const char *)&ends, sizeof(ends)})) {
        loop_drop(&wait->answered);
        return false;
    }
    LIST_INSERT_HEAD(&programs->waits, wait, link);
    return true;
}

void programs_cancel(struct program_wait *wait)
{
    if (wait->answered != NULL)
        leave(wait, false);
}

void programs_answer(struct programs *programs, uint32_t id, struct slice name)
{
    THREAD_LOCK(&programs->lock);
    struct program_wait *wait = LIST_FIRST(&programs->waits);

    programs->is_stalled = false;
    while (wait != NULL && wait->id != id)
        wait = LIST_NEXT(wait, link);
    if (wait == NULL)
        return;
    (void)slice_copy(name, wait->name, sizeof(wait->name));
    wait->is_answered = true;
    event_active(wait->answered, EV_TIMEOUT, 0);
}
