/*
 * The plan: which files get which access control entries (ACEs). It is a pure function of the view,
 * and the unit tests build it on any system.
 *
 * A sandbox starts with nothing but what Windows opens to every such process, which is about its
 * own folder and Program Files. Grants add to that, and guards take away from both.
 */
#pragma once

#include "policy/files/view.h"

#define AUTO_PLAN __attribute__((cleanup(plan_free)))

enum mark {
    /* These are for a file, or a folder with all that it holds, down to the next such step. */
    MARK_NONE, /* a grant from above stops here, and nothing is touched */
    MARK_READ,
    MARK_WRITE,
    MARK_PROTECT,
    MARK_HIDE,
    /* These are for one folder alone. */
    MARK_PASS, /* it leads to a grant, and programs ask for its attributes */
    MARK_PIN,  /* it cannot be renamed, which would move a guarded path out of the way */
    MARK_KINDS,
};

struct step {
    const char *path;
    enum mark mark;
    bool required; /* if it cannot be carried out, nothing may run */
};

/* Zero is empty. */
struct plan {
    struct step *steps; /* once sorted: in the order of path_compare, and then of their marks */
    size_t count, capacity;
    struct list paths;   /* owns those of the steps */
    struct list notices; /* for the user: what the view asks for, and ACEs cannot give */
    bool failed;
};

static inline bool mark_descends(enum mark mark)
{
    return mark <= MARK_HIDE;
}

static inline bool mark_shows(enum mark mark)
{
    return mark >= MARK_READ && mark <= MARK_PROTECT;
}

static inline bool mark_is_guard(enum mark mark)
{
    return mark == MARK_PROTECT || mark == MARK_HIDE || mark == MARK_PIN;
}

/* Adds the steps for a view. False if it has a required entry that no ACE can enforce. */
bool plan_add_view(struct plan *plan, const struct view *view, struct fault *fault);

/* Adds one step. A failure sticks. */
void plan_add(struct plan *plan, const char *path, enum mark mark, bool required);

/* Of several steps that descend from one path, this keeps one: a guard, if there is any. */
void plan_sort(struct plan *plan);

/* Adds the steps for the folders above the others, and sorts. */
bool plan_finish(struct plan *plan, struct fault *fault);

/* In a sorted plan: the step that descends from exactly this path, or NULL. */
const struct step *plan_at(const struct plan *plan, const char *path);

/* Likewise, from this path or the nearest folder above it. */
const struct step *plan_find(const struct plan *plan, const char *path);

void plan_free(struct plan *plan);
