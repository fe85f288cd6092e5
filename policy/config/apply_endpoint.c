/* The two URLs that postern itself connects to, from a layer or from the caller's variables. */
#include <stdlib.h>
#include <string.h>

#include "policy/config/apply.h"
#include "policy/config/ini.h"
#include "policy/config/value.h"

enum {
    PORT_SOCKS = 1080,
    SOCKS_CREDENTIAL_MAX = 255,
    OTLP_TIMEOUT_MS = 10000,
    OTLP_TIMEOUT_MAX_MS = 600000,
};

static bool keep_decoded(struct loader *loader, struct slice text, const char **kept)
{
    AUTO_BUFFER struct buffer decoded = {0};

    if (!value_decode(text, &decoded))
        return fault_set(loader->fault, "the URL's user name or password has a broken %% escape");
    *kept = policy_keep(loader->policy, buffer_slice(&decoded));
    return true;
}

/* socks5:// is taken for socks5h://, as Go and browsers take it: the upstream resolves the name. */
static bool read_scheme(struct slice *text, bool is_proxy, struct endpoint *endpoint,
                        struct fault *fault)
{
    struct slice rest = *text;
    struct slice scheme;

    if (!slice_cut(&rest, ':', &scheme) || !slice_starts(rest, "//"))
        return true;
    *text = slice_skip(rest, 2);
    endpoint->tls = slice_is_nocase(scheme, "https");
    endpoint->is_socks =
        is_proxy && (slice_is_nocase(scheme, "socks5h") || slice_is_nocase(scheme, "socks5"));
    return endpoint->tls || endpoint->is_socks || slice_is_nocase(scheme, "http") ||
           fault_set(fault, "only %s URLs are supported",
                     is_proxy ? "http://, https:// and socks5h://" : "http:// and https://");
}

struct scheme {
    const char *name;
    uint16_t port;
};

static struct scheme scheme_of(const struct endpoint *endpoint)
{
    if (endpoint->is_socks)
        return (struct scheme){"socks5h", PORT_SOCKS};
    return endpoint->tls ? (struct scheme){"https", PORT_HTTPS}
                         : (struct scheme){"http", PORT_HTTP};
}

/* No fault quotes the URL, in which a password could be anywhere if it is mistyped. */
static bool read_endpoint(struct loader *loader, struct slice text, bool is_proxy,
                          struct endpoint *out)
{
    struct endpoint endpoint = {.is_set = true};
    struct slice authority;
    struct slice user;
    char shown[TARGET_TEXT_SIZE];

    if (!read_scheme(&text, is_proxy, &endpoint, loader->fault))
        return false;

    const bool has_path = slice_cut(&text, '/', &authority);
    const char *at_sign = memrchr(authority.at, '@', authority.length);
    if (at_sign != NULL) {
        struct slice password = {authority.at, (size_t)(at_sign - authority.at)};
        authority = slice_skip(authority, password.length + 1);
        (void)slice_cut(&password, ':', &user);
        if (!keep_decoded(loader, user, &endpoint.user) ||
            !keep_decoded(loader, password, &endpoint.password))
            return false;
    }
    endpoint.path = policy_printf(loader->policy, "%s%.*s", has_path ? "/" : "", SLICE_ARGS(text));
    if (!target_parse(&endpoint.target, authority, scheme_of(&endpoint).port) ||
        strpbrk(endpoint.path, "@ \t\r\n") != NULL)
        return fault_set(loader->fault, "expected a URL such as http://[USER:PASSWORD@]HOST:PORT, "
                                        "with %%XX for each / in the password");
    loader->shows =
        policy_printf(loader->policy, "%s://%s%s", scheme_of(&endpoint).name,
                      at_sign != NULL ? "***@" : "", target_format(&endpoint.target, shown));
    *out = endpoint;
    return true;
}

bool apply_upstream(struct loader *loader, struct slice value)
{
    struct endpoint upstream = {0};

    if (!slice_is_nocase(value, "none") && !read_endpoint(loader, value, true, &upstream))
        return false;
    if (upstream.is_set && strlen(upstream.path) > 1)
        return fault_set(loader->fault,
                         "a proxy's URL has no path, and PAC files are not supported");
    if (upstream.is_socks && upstream.user != NULL &&
        (strlen(upstream.user) > SOCKS_CREDENTIAL_MAX ||
         strlen(upstream.password) > SOCKS_CREDENTIAL_MAX))
        return fault_set(loader->fault,
                         "SOCKS takes a user and a password of at most %d bytes each",
                         SOCKS_CREDENTIAL_MAX);
    loader->policy->network.upstream = upstream;
    loader->has_upstream = true;
    return true;
}

bool apply_otlp(struct loader *loader, struct slice value)
{
    static const char signal_path[] = "/v1/logs";
    struct endpoint *otlp = &loader->policy->telemetry.otlp;

    loader->has_otlp = true;
    if (slice_is_nocase(value, "none")) {
        *otlp = (struct endpoint){0};
        return true;
    }
    if (!read_endpoint(loader, value, false, otlp))
        return false;

    struct slice base = slice_of(otlp->path);
    base.length -= slice_ends(base, "/");
    if (!slice_ends(base, signal_path))
        otlp->path = policy_printf(loader->policy, "%.*s%s", SLICE_ARGS(base), signal_path);
    return true;
}

/*
 * Returns the value of the first of `names` that is set and is not `unwanted`, and makes that
 * variable the origin of the settings that follow.
 */
static const char *enter_variable(struct loader *loader, const char *const *names,
                                  const char *unwanted)
{
    for (; *names != NULL; names++) {
        const char *value = getenv(*names);
        if (value == NULL || value[0] == '\0' || (unwanted != NULL && strcmp(value, unwanted) == 0))
            continue;
        loader->at = (struct position){.origin.file = policy_printf(loader->policy, "$%s", *names)};
        return value;
    }
    return NULL;
}

/*
 * Applies a setting from the environment. Other programs use these variables too, so a value that
 * postern cannot use is only a warning.
 */
static bool inherit(struct loader *loader, enum section section, const char *name,
                    const char *value)
{
    const struct key *key = keys_find(section, slice_of(name), loader->fault);

    return loader_apply(loader, key, slice_trim(slice_of(value))) ||
           !loader_skip(loader, "%s; to silence this, set %s = none under [%s]",
                        loader->fault->text, name, keys_section(section)->name);
}

/* In NO_PROXY a name also stands for the names under it. */
static bool inherit_bypass(struct loader *loader, struct slice list)
{
    AUTO_BUFFER struct buffer rule = {0};
    const struct key *key = keys_find(SECTION_NETWORK, slice_of("upstream_bypass"), loader->fault);
    struct pattern pattern;
    struct slice item;

    while (ini_next_item(&list, true, &item)) {
        if (!pattern_parse(&pattern, item, loader->fault))
            continue; /* such as <local>, which only some programs know */
        if (pattern.kind == PATTERN_NAME)
            pattern.kind = PATTERN_DOMAIN;
        buffer_truncate(&rule, 0);
        pattern_format(&pattern, &rule);
        if (!loader_apply(loader, key, buffer_slice(&rule)))
            return false;
    }
    return true;
}

static bool inherit_upstream(struct loader *loader)
{
    static const char *const proxies[] = {"https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY",
                                          "all_proxy",   "ALL_PROXY",   NULL};
    static const char *const bypasses[] = {"no_proxy", "NO_PROXY", NULL};
    const char *url = enter_variable(loader, proxies, getenv(POLICY_OWN_PROXY_VARIABLE));

    if (url == NULL || !inherit(loader, SECTION_NETWORK, "upstream", url))
        return true;

    const char *list = enter_variable(loader, bypasses, NULL);
    return list == NULL || inherit_bypass(loader, slice_of(list));
}

/* Reads NAME=VALUE,... as OpenTelemetry's variables hold it. */
static void inherit_pairs(struct loader *loader, const char *const *names, struct list *pairs)
{
    AUTO_BUFFER struct buffer decoded = {0};
    const char *value = enter_variable(loader, names, NULL);
    struct slice rest = slice_of(value != NULL ? value : "");
    struct slice pair;
    struct slice name;

    while (rest.length > 0) {
        (void)slice_cut(&rest, ',', &pair);
        buffer_truncate(&decoded, 0);
        if (slice_cut(&pair, '=', &name) && value_is_name(slice_trim(name), "-_.") &&
            value_decode(slice_trim(pair), &decoded))
            list_set_variable(pairs, policy_keep(loader->policy, slice_trim(name)),
                              buffer_text(&decoded));
        else if (slice_trim(name).length > 0)
            list_printf(&loader->policy->warnings, "%s: an item that is not NAME=VALUE is ignored",
                        loader->at.origin.file);
    }
}

static bool variable_is(const char *name, const char *wanted)
{
    const char *value = getenv(name);

    return value != NULL && slice_is_nocase(slice_of(value), wanted);
}

/* The variable lists exporters, and is "otlp" when unset or empty. The others are not postern's. */
static bool wants_otlp_logs(void)
{
    const char *value = getenv("OTEL_LOGS_EXPORTER");
    struct slice rest = slice_trim(slice_of(value != NULL ? value : ""));
    struct slice name;
    bool is_listed = rest.length == 0;

    while (rest.length > 0) {
        (void)slice_cut(&rest, ',', &name);
        is_listed |= slice_is_nocase(slice_trim(name), "otlp");
    }
    return is_listed;
}

static void inherit_otlp(struct loader *loader)
{
    static const char *const whole[] = {"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", NULL};
    static const char *const base[] = {"OTEL_EXPORTER_OTLP_ENDPOINT", NULL};
    struct endpoint *otlp = &loader->policy->telemetry.otlp;

    if (variable_is("OTEL_SDK_DISABLED", "true") || !wants_otlp_logs())
        return;

    const char *url = enter_variable(loader, whole, NULL);
    if (url != NULL) {
        /* The specification has this one used as it stands, with no /v1/logs added. */
        if (inherit(loader, SECTION_TELEMETRY, "otlp", url) && otlp->is_set &&
            read_endpoint(loader, slice_trim(slice_of(url)), false, otlp) && otlp->path[0] == '\0')
            otlp->path = "/";
        return;
    }
    url = enter_variable(loader, base, NULL);
    if (url != NULL)
        (void)inherit(loader, SECTION_TELEMETRY, "otlp", url);
}

static void inherit_otlp_options(struct loader *loader)
{
    static const char *const headers[] = {"OTEL_EXPORTER_OTLP_LOGS_HEADERS",
                                          "OTEL_EXPORTER_OTLP_HEADERS", NULL};
    static const char *const timeouts[] = {"OTEL_EXPORTER_OTLP_LOGS_TIMEOUT",
                                           "OTEL_EXPORTER_OTLP_TIMEOUT", NULL};
    static const char *const attributes[] = {"OTEL_RESOURCE_ATTRIBUTES", NULL};
    static const char *const services[] = {"OTEL_SERVICE_NAME", NULL};
    struct policy *policy = loader->policy;

    inherit_pairs(loader, headers, &policy->telemetry.headers);
    inherit_pairs(loader, attributes, &policy->telemetry.resource);

    const char *service = enter_variable(loader, services, NULL);
    if (service != NULL)
        list_set_variable(&policy->telemetry.resource, "service.name", service);

    const char *timeout = enter_variable(loader, timeouts, NULL);
    if (timeout == NULL ||
        !slice_number(slice_of(timeout), OTLP_TIMEOUT_MAX_MS, &policy->telemetry.timeout_ms) ||
        policy->telemetry.timeout_ms == 0)
        policy->telemetry.timeout_ms = OTLP_TIMEOUT_MS;
}

bool apply_caller_variables(struct loader *loader)
{
    if (!loader->has_otlp)
        inherit_otlp(loader);
    if (loader->policy->telemetry.otlp.is_set)
        inherit_otlp_options(loader);
    return loader->has_upstream || inherit_upstream(loader);
}
