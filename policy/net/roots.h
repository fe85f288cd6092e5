/* Where clients look for the roots that they trust. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/fault.h"
#include "policy/base/list.h"

/* The first of the usual paths of the system's bundle that exists, or NULL. */
const char *roots_system_bundle(void);

/* Appends the roots that the system trusts, as at most `most` bytes of PEM. It may have none. */
bool roots_add_system(struct buffer *pem, size_t most, struct fault *fault);

/* Points clients at `bundle`, which replaces their roots and so must hold the system's too. */
void roots_set_variables(struct list *variables, const char *bundle);

/* Moves `pem` past its next certificate that can be decoded, and fills `der` with that. */
bool roots_next_certificate(struct slice *pem, struct buffer *der);
