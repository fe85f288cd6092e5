/* The network rules in force, compiled, and every question that may be put to them. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/fault.h"
#include "policy/net/pattern.h"

enum outcome {
    OUTCOME_REFUSE,
    OUTCOME_ASK,   /* unlisted, and a person may still allow it */
    OUTCOME_LEARN, /* unlisted, and let through to be recorded */
    OUTCOME_ALLOW,
};

enum reason {
    REASON_UNLISTED,
    REASON_DENIED,
    REASON_PORT, /* the host is allowed, on other ports */
    REASON_ADDRESS,
    REASON_SNI,
    REASON_REQUEST,
    REASON_MALFORMED,
};

/* Zero is a refusal. The strings last as long as the rules that gave the verdict. */
struct verdict {
    enum outcome outcome;
    enum reason reason;               /* unless the outcome is OUTCOME_ALLOW */
    enum address_class address_class; /* for REASON_ADDRESS */
    const char *rule;                 /* the deciding rule as written, or NULL */
    const char *file;                 /* where it was written; a flag's name for a flag */
    uint32_t line;                    /* 0 for a flag */
    bool locked;                      /* the user cannot lift this refusal in their own file */
    bool unclear_path;                /* for REASON_REQUEST: no rule could pass this path */
};

struct rules;

/* Wherever it appears, `client` is the name of a [client] section, or NULL. */

/* Judges a request before any lookup. Port 0 asks whether any port of the host would do. */
struct verdict rules_judge(const struct rules *rules, const char *client,
                           const struct target *target);

/* Judges one address that an allowed target leads to. The caller knows if it is this host's. */
struct verdict rules_judge_address(const struct rules *rules, const char *client,
                                   const struct target *target, const struct address *address,
                                   bool is_own);

/* Whether an [inspect] or [secret] section names the host, so that no raw tunnel may reach it. */
bool rules_inspect(const struct rules *rules, const struct target *target);
bool rules_inspect_any(const struct rules *rules);

/* Judges a request by its [inspect] section. `path` is the origin-form target, with any query. */
struct verdict rules_judge_request(const struct rules *rules, const struct target *target,
                                   struct slice method, struct slice path);

/* Whether the secret of that name may be sent to the host. */
bool rules_secret_applies(const struct rules *rules, const char *name, const struct target *target);

/* Whether `mute` covers the target, so that a refusal of it is only logged. */
bool rules_mute(const struct rules *rules, const struct target *target);

/* Whether `upstream_bypass` covers the target. */
bool rules_bypass_upstream(const struct rules *rules, const struct target *target);

/*
 * The ports that allow rules name: those of the host's loopback, or those of everything else.
 * Writes at most `most` sorted, merged ranges, and returns how many there are in all.
 */
size_t rules_ports(const struct rules *rules, bool loopback, struct port_range *out, size_t most);

/* The rules as bytes for another process of this same program, and back. */
void rules_export(const struct rules *rules, struct buffer *out);
struct rules *rules_import(struct slice bytes, struct fault *fault);

void rules_free(struct rules *rules);
