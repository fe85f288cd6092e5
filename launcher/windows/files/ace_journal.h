/*
 * Keeps a run's ACEs from outliving it. The plan is written to the run's journal, and flushed,
 * before any ACE is. The run keeps the journal locked, and Windows unlocks it however the run ends.
 * So a journal that can be locked is a crashed run's, and the next launch undoes its plan.
 *
 * In the state folder, sandboxes/ID.KIND is a journal and sandboxes/ID is that run's own folder.
 * sandboxes/lock makes runs take turns at editing, since two may read and rewrite one file's list.
 */
#pragma once

#include "launcher/windows/identity.h"

#define ACE_JOURNAL_CLOSED ((struct ace_journal){.file = -1, .turn = -1})

struct ace_journal {
    char path[PATH_MAX];
    char folder[PATH_MAX]; /* the run's own */
    int file, turn;
};

/* Sweeps up after crashed runs, and makes this run's journal and folder. */
bool ace_journal_open(struct ace_journal *journal, const char *state,
                      const struct identity *identity, struct list *notices, struct fault *fault);

/* Records a plan, and then applies it. */
bool ace_journal_grant(struct ace_journal *journal, struct plan *plan, const struct acl_sids *sids,
                       struct list *notices, struct fault *fault);

/* As marks_renew. Does nothing while another run is editing. */
bool ace_journal_renew(const struct ace_journal *journal, const struct plan *plan,
                       const struct acl_sids *sids, struct fault *fault);

/* Once no process is left inside: undoes what was recorded, and removes journal and folder. */
void ace_journal_close(struct ace_journal *journal, const struct acl_sids *sids,
                       struct list *notices);
