/* The sandbox's resolver: it gives allowed names synthetic addresses, and forwards nothing. */
#pragma once

#include <event2/event.h>

#include "logs/record.h"

struct stub_events {
    void *context;
    /* The verdict on a name, whose port is 0. Any outcome but a refusal gets an address. */
    struct verdict (*judge)(void *context, const struct target *name);
    /* Takes a record for the log. */
    void (*on_record)(void *context, struct record *record);
    struct programs *programs; /* names the program in a refusal; may be NULL */
};

struct report;
struct stub;

/* Lasts as long as the process. A refusal is answered once `report` has its record in the log. */
struct stub *stub_new(struct event_base *base, struct report *report, struct stub_events events);

/* At the end: passes on the refusals that still wait for a program's name. */
void stub_flush(struct stub *stub);

/* Serves a bound UDP socket or a TCP listener. Owns `fd`, whatever the result. */
bool stub_adopt(struct stub *stub, int fd, bool is_stream);

/* Serves one non-blocking TCP connection, which it owns. */
void stub_serve(struct stub *stub, int fd);

/*
 * The target of a transparent connection to `address`: the name that it stands for, or else the
 * address itself. False, with the address as target, for a synthetic one that was never given out.
 */
bool stub_target(struct stub *stub, const struct address *address, uint16_t port,
                 struct target *target);
