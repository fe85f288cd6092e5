#include "proxy/net/race.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "policy/base/fd.h"
#include "policy/base/loop.h"

static int leave_lane(struct lane *lane)
{
    const int fd = event_get_fd(lane->event);

    event_free(lane->event);
    lane->event = NULL;
    return fd;
}

void race_stop(struct race *race)
{
    for (size_t i = 0; i < RACE_LANES; i++)
        if (race->lanes[i].event != NULL)
            (void)close(leave_lane(&race->lanes[i]));
    loop_drop(&race->timer);
}

/* A family that this host lacks says nothing about the target, so any other cause replaces it. */
static void note_failure(struct race *race, int error)
{
    if (race->error == 0 || race->error == ENETUNREACH || race->error == EAFNOSUPPORT ||
        race->error == EADDRNOTAVAIL)
        race->error = error;
}

static void win(struct race *race, int fd, size_t index)
{
    race->fd = fd;
    race->winner = race->answer.addresses[index];
    race_stop(race);
}

/* Returns 0 once connected, EINPROGRESS, or the failure. */
static int begin_connecting(int fd, const struct sockaddr_storage *peer, socklen_t length)
{
    const int on = 1;

    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    if (connect(fd, (const struct sockaddr *)peer, length) == 0)
        return 0;
    if (errno != EINPROGRESS)
        return errno;
    /* A near host has answered by now, and asking again costs less than a turn of the loop. */
    if (connect(fd, (const struct sockaddr *)peer, length) == 0 || errno == EISCONN)
        return 0;
    return errno == EALREADY ? EINPROGRESS : errno;
}

static void on_lane(evutil_socket_t fd, short what, void *context);

static struct lane *clear_lane(struct race *race)
{
    struct lane *oldest = &race->lanes[0];

    for (struct lane *lane = race->lanes; lane < race->lanes + RACE_LANES; lane++) {
        if (lane->event == NULL)
            return lane;
        if (lane->index < oldest->index)
            oldest = lane;
    }
    (void)close(leave_lane(oldest));
    return oldest;
}

/* False if the address has failed already. */
static bool attempt(struct race *race, size_t index)
{
    struct sockaddr_storage peer;
    const socklen_t length = address_to_socket(&race->answer.addresses[index], race->port, &peer);
    const int fd = fd_socket(peer.ss_family, SOCK_STREAM);
    int error = fd < 0 ? errno : begin_connecting(fd, &peer, length);

    if (error == 0) {
        win(race, fd, index);
        return true;
    }
    if (error == EINPROGRESS) {
        struct lane *lane = clear_lane(race);
        *lane = (struct lane){race, event_new(race->base, fd, EV_WRITE, on_lane, lane), index};
        if (lane->event != NULL && event_add(lane->event, NULL) == 0)
            return true;
        if (lane->event != NULL)
            (void)leave_lane(lane);
        error = ENOMEM;
    }
    if (fd >= 0)
        (void)close(fd);
    note_failure(race, error);
    return false;
}

static void on_stagger(evutil_socket_t fd, short what, void *context);

/* Starts the next address. True if the race is over. */
static bool advance(struct race *race)
{
    while (race->started < race->answer.count && !attempt(race, race->started++))
        continue;
    if (race->fd >= 0)
        return true;
    if (race->started < race->answer.count) {
        if (race->timer == NULL)
            race->timer = evtimer_new(race->base, on_stagger, race);
        if (race->timer != NULL)
            (void)loop_timer(race->timer, RACE_STAGGER_MS);
    }
    for (size_t i = 0; i < RACE_LANES; i++)
        if (race->lanes[i].event != NULL)
            return false;
    race_stop(race);
    return true;
}

static void on_stagger(evutil_socket_t fd, short what, void *context)
{
    struct race *race = context;

    (void)fd;
    (void)what;
    if (advance(race))
        race->on_finish(race->context);
}

static void on_lane(evutil_socket_t fd, short what, void *context)
{
    struct lane *lane = context;
    struct race *race = lane->race;
    int error = 0;
    socklen_t size = sizeof(error);

    (void)what;
    (void)leave_lane(lane);
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) != 0)
        error = errno;
    if (error == 0) {
        win(race, fd, lane->index);
    } else {
        (void)close(fd);
        note_failure(race, error);
    }
    if (error == 0 || advance(race))
        race->on_finish(race->context);
}

bool race_start(struct race *race)
{
    race->fd = -1;
    return advance(race);
}
