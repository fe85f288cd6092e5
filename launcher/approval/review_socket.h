/* How `postern review` fetches and answers a run's waiting questions, over that run's socket. */
#pragma once

#include "launcher/approval/question.h"

/* The reply is a struct question, or for an answer one byte: whether it was still waiting. */
struct review_request {
    uint32_t id; /* of the question answered; otherwise asks for the first with a greater one */
    uint8_t is_answer;
    uint8_t choice;
};

/* `folder` is from runs_open. */
bool review_socket_next(int folder, const char *run, uint32_t after, struct question *question);
bool review_socket_answer(int folder, const char *run, uint32_t id, enum choice choice);
