/* A list of strings that it owns, in the shape that execve takes. A failed allocation sticks. */
#pragma once

#include "policy/base/slice.h"

/* Zero is an empty list. */
struct list {
    char **at; /* ends with NULL; is NULL itself before the first item */
    size_t count;
    size_t capacity;
    bool failed;
};

#define AUTO_LIST __attribute__((cleanup(list_free)))

void list_add(struct list *list, struct slice text);
void list_printf(struct list *list, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool list_has(const struct list *list, const char *text);

/* For lists of NAME=VALUE. Setting replaces; a NULL value removes. Getting is NULL when unset. */
void list_set_variable(struct list *list, const char *name, const char *value);
const char *list_variable(const struct list *list, const char *name);

void list_free(struct list *list);

/*
 * Makes room in any array for the item at index `count`. Returns the array, perhaps moved, or NULL
 * with the old one intact.
 */
void *list_grow(void *array, size_t count, size_t *capacity, size_t item_size);
