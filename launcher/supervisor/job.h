/*
 * Makes postern and a command inside one job to the caller's shell: signals, suspending, the time
 * limit, and ending on request. `run` and `enter` both have one.
 */
#pragma once

#include "launcher/terminal/terminal.h"

struct job_setup {
    struct event_base *base;
    struct terminal *terminal;
    void *context;
    void (*signal)(void *context, int number, bool whole_group);
    /* Called before postern is suspended, and after. May be NULL. */
    void (*pause)(void *context, bool paused);
    /* Signals every process inside. Needed only for a time limit and for job_end. */
    void (*signal_all)(void *context, int number);
    uint64_t time_limit_ms; /* 0 for none */
};

struct job;

/* Holds signals back, so that none is lost or fatal between the command's start and job_start. */
struct job *job_new(const struct job_setup *setup, struct fault *fault);

bool job_start(struct job *job, struct fault *fault);

/* The command has stopped. Returns once postern has been stopped and continued, if it should be. */
void job_follow_stop(struct job *job);

/* Begins to end every process inside: politely at first, and by force within five seconds. */
void job_end(struct job *job);

bool job_ran_out_of_time(const struct job *job);

/* Signals are held back from here on, so that clean-up is not cut short. */
void job_free(struct job *job);
