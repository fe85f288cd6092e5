/* Looks through the workspace again after a run. */
#pragma once

#include "policy/files/layout.h"

#define AUTO_NEWS __attribute__((cleanup(workspace_news_free)))

/* What has changed since the plan was made. Paths start at the workspace. Zero it. */
struct workspace_news {
    struct list names;  /* that make other tools run code, or that a `protect` pattern matches */
    struct list locked; /* folders that could hold such names unseen */
    bool outgrown;      /* the scan no longer reaches every folder */
};

/* False with errno set. */
bool workspace_find_news(const struct plan *plan, struct workspace_news *news);
void workspace_news_free(struct workspace_news *news);
