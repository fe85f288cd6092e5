/* Makes postern and the command one job to the caller: signals, stopping, and the time limit. */
#pragma once

#include "launcher/supervisor/supervisor.h"

struct job;

/* Holds signals back, so that none is lost or fatal between the command's start and job_start. */
struct job *job_new(const struct supervisor *supervisor, struct fault *fault);

bool job_start(struct job *job, struct sandbox *sandbox, struct fault *fault);

/* The command has stopped. Returns once postern has been stopped and continued, if it should be. */
void job_follow_stop(struct job *job);

bool job_ran_out_of_time(const struct job *job);

/* Signals are held back from here on, so that clean-up is not cut short. */
void job_free(struct job *job);
