/* What libidn2 and libpsl know of domain names: Unicode spellings and public suffixes. */
#pragma once

#include "policy/net/target.h"

/* Whether a name in UTF-8 has a valid ASCII form, which it writes to `out`. */
bool domain_to_ascii(struct slice unicode, char out[HOST_MAX + 1]);

/* The public suffix list. It starts as zero, and is read at first use. */
struct domain_suffixes {
    struct psl_ctx_st *list;
};

/* Whether anyone can register a name directly under this one, as under com or github.io. */
bool domain_is_public_suffix(struct domain_suffixes *suffixes, const char *name);
void domain_suffixes_free(struct domain_suffixes *suffixes);
