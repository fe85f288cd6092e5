#include "proxy/http/request.h"

#include <ctype.h>
#include <string.h>

enum {
    READINGS_MAX = 4 /* of a method or a path: the request line's, and three from headers */
};

static enum request_reading malformed(struct http_head *head, const char *problem)
{
    head->problem = problem;
    return REQUEST_MALFORMED;
}

static bool take_prefix(struct slice *text, const char *prefix)
{
    const size_t length = strlen(prefix);

    if (text->length < length || !slice_is_nocase((struct slice){text->at, length}, prefix))
        return false;
    *text = slice_skip(*text, length);
    return true;
}

static enum request_reading read_url(struct request *request, struct http_head *head)
{
    struct slice rest = head->target;
    size_t length = 0;

    request->is_secure = take_prefix(&rest, "https://");
    if (!request->is_secure && !take_prefix(&rest, "http://"))
        return malformed(head, "this is a proxy, and takes CONNECT or a whole http:// URL");
    while (length < rest.length && rest.at[length] != '/' && rest.at[length] != '?')
        length++;
    if (memchr(rest.at, '@', length) != NULL)
        return malformed(head, "the URL holds a user name");
    if (!target_parse(&request->target, (struct slice){rest.at, length},
                      request->is_secure ? PORT_HTTPS : PORT_HTTP))
        return malformed(head, "the URL's host or port is not valid");
    request->path = slice_skip(rest, length);
    return REQUEST_SOUND;
}

static bool same_target(const struct target *one, const struct target *other)
{
    return one->port == other->port && strcmp(one->host, other->host) == 0;
}

static enum request_reading read_in_scope(struct request *request, struct http_head *head,
                                          const struct request_scope *scope)
{
    struct target named = scope->target;
    struct slice host;

    if (request->is_connect)
        return malformed(head, "CONNECT cannot pass an inspected tunnel");
    request->target = scope->target;
    request->path = head->target;
    if (head->target.at[0] != '/' && read_url(request, head) != REQUEST_SOUND)
        return malformed(head, "the request's target is not a path");
    request->is_secure = scope->is_secure;
    if (http_find(head, "Host", &host) > 0 && !target_parse(&named, host, scope->target.port))
        return malformed(head, "Host is not valid");
    if (same_target(&named, &scope->target) && same_target(&request->target, &scope->target))
        return REQUEST_SOUND;
    head->problem = "the request names another host than its tunnel does";
    return REQUEST_MISDIRECTED;
}

bool request_peer_stays(const struct http_head *head)
{
    return head->minor > 0 && !http_lists(head, "Connection", slice_of("close"));
}

enum request_reading request_read(struct request *request, struct http_head *head,
                                  const struct request_scope *scope)
{
    *request = (struct request){
        .method = head->method,
        .minor = head->minor,
        .is_connect = slice_is_nocase(head->method, "CONNECT"),
        .keep_alive = request_peer_stays(head),
        .wants_trailers = http_lists(head, "TE", slice_of("trailers")),
    };
    if (!body_of_request(&request->body, head))
        return REQUEST_MALFORMED;
    if (http_find(head, "Host", NULL) > 1)
        return malformed(head, "there are two Host headers");
    if (memchr(head->target.at, '#', head->target.length) != NULL)
        return malformed(head, "the request's target holds a fragment");
    if (head->minor > 0 && http_lists(head, "Connection", slice_of("upgrade")))
        (void)http_find(head, "Upgrade", &request->upgrade);

    if (scope != NULL)
        return read_in_scope(request, head, scope);
    if (!request->is_connect)
        return read_url(request, head);
    if (!target_parse(&request->target, head->target, 0))
        return malformed(head, "the target of CONNECT is not a valid HOST:PORT");
    return request->body.state == BODY_DONE ? REQUEST_SOUND : malformed(head, "CONNECT has a body");
}

void request_add_path(const struct request *request, struct buffer *out)
{
    if (!slice_starts(request->path, "/"))
        buffer_add_byte(out, '/');
    buffer_add(out, request->path);
}

/* Servers that hand headers on as variables take '_' for '-'. */
static bool is_spelt_like(struct slice name, const char *wanted)
{
    if (name.length != strlen(wanted))
        return false;
    for (size_t i = 0; i < name.length; i++)
        if ((name.at[i] == '_' ? '-' : tolower((uint8_t)name.at[i])) != wanted[i])
            return false;
    return true;
}

/* Many frameworks act on these in place of the request line. */
static const struct override {
    const char *name;
    bool is_of_method; /* and otherwise of the path */
} overrides[] = {
    {"x-http-method-override", true}, {"x-http-method", true},  {"x-method-override", true},
    {"x-original-url", false},        {"x-rewrite-url", false},
};

static const struct override *find_override(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(overrides); i++)
        if (is_spelt_like(name, overrides[i].name))
            return &overrides[i];
    return NULL;
}

bool request_is_override(struct slice name)
{
    return find_override(name) != NULL;
}

/* What a server may take for the method, or for the path. The request line's comes first. */
struct readings {
    struct slice at[READINGS_MAX];
    size_t count;
};

/* This and the next two are false if there are too many, or one cannot be judged. */
static bool add_reading(struct readings *readings, struct slice text)
{
    if (readings->count == READINGS_MAX)
        return false;
    readings->at[readings->count++] = text;
    return true;
}

/* A server may pick any one from a list, and trim from it what no method can hold. */
static bool add_methods(struct readings *methods, struct slice list)
{
    struct slice method;

    for (bool more = true; more;) {
        more = slice_cut(&list, ',', &method);
        method = slice_trim(method);
        if ((method.length > 0 && !http_is_token(method)) || !add_reading(methods, method))
            return false;
    }
    return true;
}

static bool add_overrides(const struct http_head *head, struct readings *methods,
                          struct readings *paths)
{
    for (size_t i = 0; i < head->field_count; i++) {
        const struct override *override = find_override(head->fields[i].name);
        const struct slice value = head->fields[i].value;

        if (override != NULL &&
            !(override->is_of_method ? add_methods(methods, value) : add_reading(paths, value)))
            return false;
    }
    return true;
}

struct verdict request_judge(const struct request *request, const struct http_head *head,
                             const struct rules *rules)
{
    AUTO_BUFFER struct buffer path = {0};
    struct verdict verdict = {.reason = REASON_REQUEST};

    request_add_path(request, &path);
    struct readings methods = {{request->method}, 1};
    struct readings paths = {{buffer_slice(&path)}, 1};
    if (path.failed || !add_overrides(head, &methods, &paths))
        return verdict;
    for (size_t m = 0; m < methods.count; m++) {
        for (size_t p = 0; p < paths.count; p++) {
            verdict = rules_judge_request(rules, &request->target, methods.at[m], paths.at[p]);
            if (verdict.outcome == OUTCOME_REFUSE)
                return verdict;
        }
    }
    return verdict;
}

bool request_has_odd_body(const struct request *request)
{
    static const char *const bodiless[] = {"GET", "HEAD", "OPTIONS", "TRACE", "DELETE"};

    return request->body.state != BODY_DONE &&
           http_is_among(request->method, bodiless, COUNT_OF(bodiless));
}

bool request_is_repeatable(const struct request *request)
{
    static const char *const safe[] = {"GET", "HEAD", "OPTIONS"};

    return request->body.state == BODY_DONE && http_is_among(request->method, safe, COUNT_OF(safe));
}
