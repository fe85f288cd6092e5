#include "policy/files/git_credentials.h"

#include <strings.h>

#include "policy/net/pattern.h"

/*
 * How git hands its -c options on. The documented GIT_CONFIG_KEY_0 will not do: agents remove
 * variables with KEY in their names, and git then refuses to start.
 */
#define VARIABLE "GIT_CONFIG_PARAMETERS"

/* A shell function in two halves, with a `case` branch for each secret between them. */
static const char helper_start[] =
    "!f() { [ \"$1\" = get ] || return 0; p= h= u=; "
    "while IFS== read -r k v; do case $k in protocol) p=$v;; username) u=$v;; "
    "host) h=$(printf %s \"$v\" | tr A-Z a-z);; esac; done; "
    "case $h in *:*) ;; *) h=$h:443;; esac; [ \"$p\" = https ] || return 0; case $h in ";

/* Most forges take any user name with a token. GitHub's apps and Bitbucket each want their own. */
static const char helper_end[] =
    "*) return 0;; esac; case $h in bitbucket.org:*) d=x-token-auth;; *) d=x-access-token;; esac; "
    "printf \"username=%s\\npassword=%s\\n\" \"${u:-$d}\" \"$w\"; }; f";

/* git sends a password in the Authorization header, so the secret must be swapped there. */
static bool suits_git(const struct secret *secret)
{
    for (size_t i = 0; i < secret->headers.count; i++)
        if (strcasecmp(secret->headers.at[i].text, "Authorization") == 0)
            return true;
    return secret->headers.count == 0;
}

/* Appends a host rule as the shell's patterns for HOST:PORT, with a bar before each. */
static void add_patterns(const char *rule, struct buffer *out)
{
    AUTO_BUFFER struct buffer host = {0};
    AUTO_BUFFER struct buffer port = {0};
    struct pattern pattern;
    struct fault ignored;

    if (!pattern_parse(&pattern, slice_of(rule), &ignored))
        return;
    if (pattern.ports.first != pattern.ports.last)
        buffer_add_byte(&port, '*');
    else
        buffer_printf(&port, "%u", pattern.ports.first != 0 ? pattern.ports.first : PORT_HTTPS);
    pattern.ports = (struct port_range){0};
    if (pattern.kind == PATTERN_RANGE)
        pattern_format(&pattern, &host);
    else
        buffer_add_text(&host, pattern.name);
    if (pattern.kind != PATTERN_BELOW)
        buffer_printf(out, "|\"%s\":%s", buffer_text(&host), buffer_text(&port));
    if (pattern.kind == PATTERN_BELOW || pattern.kind == PATTERN_DOMAIN)
        buffer_printf(out, "|*\".%s\":%s", buffer_text(&host), buffer_text(&port));
    out->failed |= host.failed || port.failed;
}

/* The stand-in is written out, since agents also remove variables with TOKEN in their names. */
static void add_branch(const struct secret *secret, const char *stand_in, struct buffer *out)
{
    AUTO_BUFFER struct buffer patterns = {0};

    for (size_t i = 0; i < secret->hosts.count; i++)
        add_patterns(secret->hosts.at[i].text, &patterns);
    out->failed |= patterns.failed;
    if (patterns.length == 0)
        return;
    buffer_printf(out, "%s) w=", patterns.at + 1);
    buffer_add_shell_word(out, stand_in);
    buffer_add_text(out, ";; ");
}

/* git reads a word in single quotes, in which a quote is spelled as for a shell. */
static void add_quoted(const char *text, struct buffer *out)
{
    buffer_add_byte(out, '\'');
    for (; *text != '\0'; text++)
        buffer_add(out, *text == '\'' ? slice_of("'\\''") : (struct slice){text, 1});
    buffer_add_byte(out, '\'');
}

void git_parameter_add(struct list *variables, const char *key, const char *value)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *given = list_variable(variables, VARIABLE);

    if (given != NULL && given[0] != '\0')
        buffer_printf(&text, "%s ", given);
    add_quoted(key, &text);
    buffer_add_byte(&text, '=');
    add_quoted(value, &text);
    variables->failed |= text.failed;
    list_set_variable(variables, VARIABLE, buffer_text(&text));
}

bool git_credentials_add(const struct policy *policy, struct list *variables, struct fault *fault)
{
    AUTO_BUFFER struct buffer branches = {0};
    AUTO_BUFFER struct buffer value = {0};

    for (size_t i = 0; i < policy->secret_count; i++) {
        const char *stand_in = list_variable(variables, policy->secrets[i].name);
        if (stand_in != NULL && suits_git(&policy->secrets[i]))
            add_branch(&policy->secrets[i], stand_in, &branches);
    }
    if (branches.length == 0)
        return !branches.failed || fault_memory(fault);

    buffer_printf(&value, "%s%s%s", helper_start, branches.at, helper_end);
    git_parameter_add(variables, "credential.helper", buffer_text(&value));
    return !(branches.failed || value.failed || variables->failed) || fault_memory(fault);
}
