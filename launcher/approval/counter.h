/*
 * Where `postern review` finds waiting questions: one socket for each run that has had any, in the
 * state folder, which no sandbox can reach.
 */
#pragma once

#include "launcher/approval/question.h"
#include "policy/text/fault.h"
#include "policy/text/list.h"

/* The reply is a struct question, or for an answer one byte: whether it was still waiting. */
struct counter_request {
    uint32_t id; /* of the question answered; otherwise asks for the first with a greater one */
    uint8_t is_answer;
    uint8_t choice;
};

/* Opens the folder of sockets, making it if need be. -1 on failure. */
int counter_open(const char *state_folder, struct fault *fault);

/* The supervisor's side. */
int counter_listen(int folder, const char *run, struct fault *fault);
void counter_remove(int folder, const char *run);

/* The reviewer's side. Runs that have ended are passed over, and their sockets removed. */
bool counter_runs(int folder, struct list *runs, struct fault *fault);
bool counter_next(int folder, const char *run, uint32_t after, struct question *question);
bool counter_answer(int folder, const char *run, uint32_t id, enum choice choice);
