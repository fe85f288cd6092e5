/* A summary as one HTML page that loads nothing and runs nothing. */
#pragma once

#include "logs/report/run_list.h"
#include "logs/report/summary.h"

enum {
    HTML_HOSTS_MAX = 2000 /* the ones seen last */
};

/* `scope` says in words which records the judged summary holds. */
void html_report(const struct summary *summary, const struct run_list *runs, const char *scope,
                 struct buffer *out);

/* Its section on runs, the latest first. Nothing if there are none. */
void html_add_runs(const struct run_list *runs, struct buffer *out);
