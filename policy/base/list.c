#include "policy/base/list.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *list_grow(void *array, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return array;

    const size_t wanted = count < 8 ? 16 : count * 2;
    void *grown = reallocarray(array, wanted, item_size);
    if (grown != NULL)
        *capacity = wanted;
    return grown;
}

/* Takes `text`, which is NULL when it could not be allocated. */
static void adopt(struct list *list, char *text)
{
    char **grown =
        text != NULL ? list_grow(list->at, list->count + 1, &list->capacity, sizeof(char *)) : NULL;

    if (grown == NULL) {
        free(text);
        list->failed = true;
        return;
    }
    list->at = grown;
    list->at[list->count++] = text;
    list->at[list->count] = NULL;
}

void list_add(struct list *list, struct slice text)
{
    adopt(list, strndup(text.length > 0 ? text.at : "", text.length));
}

void list_printf(struct list *list, const char *format, ...)
{
    char *text = NULL;
    va_list values;

    va_start(values, format);
    const int length = vasprintf(&text, format, values);
    va_end(values);
    adopt(list, length >= 0 ? text : NULL);
}

bool list_has(const struct list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->at[i], text) == 0)
            return true;
    return false;
}

/* The variable's index, or the list's count. */
static size_t find_variable(const struct list *list, const char *name)
{
    const size_t length = strlen(name);
    size_t i = 0;

    while (i < list->count &&
           (strncmp(list->at[i], name, length) != 0 || list->at[i][length] != '='))
        i++;
    return i;
}

void list_set_variable(struct list *list, const char *name, const char *value)
{
    const size_t old = find_variable(list, name);
    const bool was_set = old < list->count;

    /* Added first, since `value` may point into the entry that it replaces. */
    if (value != NULL)
        list_printf(list, "%s=%s", name, value);
    if (was_set) {
        free(list->at[old]);
        memmove(&list->at[old], &list->at[old + 1], (list->count - old) * sizeof(char *));
        list->count--;
    }
}

const char *list_variable(const struct list *list, const char *name)
{
    const size_t found = find_variable(list, name);

    return found < list->count ? list->at[found] + strlen(name) + 1 : NULL;
}

void list_free(struct list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->at[i]);
    free(list->at);
    *list = (struct list){0};
}
