/* The lists of <sys/queue.h>, as far as postern uses them. queue(3) describes each. */
#pragma once

/* clang-format off */
#define LIST_HEAD(name, type) struct name { struct type *first; }
#define LIST_ENTRY(type) struct { struct type *next, **previous; }
#define LIST_FIRST(head) ((head)->first)
#define LIST_EMPTY(head) ((head)->first == NULL)
#define LIST_NEXT(item, link) ((item)->link.next)
#define LIST_INSERT_HEAD(head, item, link) do {                 \
        (item)->link.next = (head)->first;                      \
        (item)->link.previous = &(head)->first;                 \
        if ((head)->first != NULL)                              \
            (head)->first->link.previous = &(item)->link.next;  \
        (head)->first = (item);                                 \
    } while (0)
#define LIST_REMOVE(item, link) do {                                  \
        if ((item)->link.next != NULL)                                \
            (item)->link.next->link.previous = (item)->link.previous; \
        *(item)->link.previous = (item)->link.next;                   \
    } while (0)

/* `end` points to the last item's `next`, or to `first` if there is none. */
#define STAILQ_HEAD(name, type) struct name { struct type *first, **end; }
#define STAILQ_HEAD_INITIALIZER(head) {NULL, &(head).first}
#define STAILQ_ENTRY(type) struct { struct type *next; }
#define STAILQ_FIRST LIST_FIRST
#define STAILQ_EMPTY LIST_EMPTY
#define STAILQ_NEXT LIST_NEXT
#define STAILQ_INIT(head) ((void)((head)->first = NULL, (head)->end = &(head)->first))
#define STAILQ_INSERT_TAIL(head, item, link) do { \
        (item)->link.next = NULL;                 \
        *(head)->end = (item);                    \
        (head)->end = &(item)->link.next;         \
    } while (0)
#define STAILQ_REMOVE_HEAD(head, link) do {        \
        (head)->first = (head)->first->link.next;  \
        if ((head)->first == NULL)                 \
            (head)->end = &(head)->first;          \
    } while (0)
#define STAILQ_CONCAT(head, other) do {     \
        if ((other)->first != NULL) {       \
            *(head)->end = (other)->first;  \
            (head)->end = (other)->end;     \
            STAILQ_INIT(other);             \
        }                                   \
    } while (0)

#define TAILQ_HEAD STAILQ_HEAD
#define TAILQ_ENTRY LIST_ENTRY
#define TAILQ_FIRST LIST_FIRST
#define TAILQ_EMPTY LIST_EMPTY
#define TAILQ_NEXT LIST_NEXT
#define TAILQ_INIT STAILQ_INIT
#define TAILQ_INSERT_TAIL(head, item, link) do { \
        (item)->link.previous = (head)->end;     \
        STAILQ_INSERT_TAIL(head, item, link);    \
    } while (0)
#define TAILQ_REMOVE(head, item, link) do {      \
        if ((item)->link.next == NULL)           \
            (head)->end = (item)->link.previous; \
        LIST_REMOVE(item, link);                 \
    } while (0)
/* clang-format on */
