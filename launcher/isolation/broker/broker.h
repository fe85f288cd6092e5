/*
 * Answers, in the supervisor, the calls that the filter holds back. A caller can change its memory
 * and its descriptors at any time, so whatever is judged is copied first, and the broker then acts
 * on the copy. A call goes on in the kernel only where no outcome of it could do harm.
 */
#pragma once

#include "launcher/isolation/backend.h"

/* `by_borrowing`: for namespaces, where the broker must be able to take a caller's descriptor. */
bool broker_is_possible(bool by_borrowing, struct fault *fault);

/* Once init is ready. `ancestor` is the process from which all inside descend. */
struct broker *broker_new(struct launch *launch, pid_t ancestor, struct fault *fault);

/* Takes the filter's listener. When it is closed, every brokered call fails. */
bool broker_serve(struct broker *broker, int listener, struct fault *fault);

/* The rules stay valid until the next call. */
void broker_follow(struct broker *broker, const struct rules *rules);

void broker_free(struct broker *broker);
