/*
 * On Windows every launch tries the ways out on decoys, and fails if one is open. So this starts a
 * sandbox, and checks what is left: that a command runs, and that its bytes reach the proxy.
 */
#include "launcher/supervisor/selftest.h"

#include <sys/socket.h>

#include "logs/inside.h"
#include "policy/base/clock.h"
#include "policy/base/storage.h"
#include "policy/files/view.h"

#define PROBE_VARIABLE "POSTERN_SELFTEST"
#define GREETING "postern"

enum {
    PATIENCE_S = 30,
    PROBE_MISSED_PROXY = 33,
};

struct trial {
    struct selftest *test;
    struct event_base *base;
    bool has_ended;
    int status;
    struct fault failure;
};

bool selftest_is_probe(void)
{
    return inside_sandbox() && getenv(PROBE_VARIABLE) != NULL;
}

int selftest_probe(void)
{
    const char *url = getenv("http_proxy"), *colon = url != NULL ? strrchr(url, ':') : NULL;
    struct sockaddr_in proxy = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
    AUTO_BUFFER struct buffer heard = {0};
    uint64_t port;

    if (colon == NULL || !slice_number(slice_of(colon + 1), UINT16_MAX, &port))
        return PROBE_MISSED_PROXY;
    proxy.sin_port = htons((uint16_t)port);
    return connect(fd, (struct sockaddr *)&proxy, sizeof(proxy)) == 0 &&
                   storage_read_fd(fd, sizeof(GREETING), &heard) &&
                   slice_is(buffer_slice(&heard), GREETING)
               ? STATUS_OK
               : PROBE_MISSED_PROXY;
}

static void on_connection(void *context, int fd, const struct target *target)
{
    (void)context;
    (void)target;
    (void)storage_write_fd(fd, slice_of(GREETING));
    storage_close(&fd);
}

static void on_inside_listener(void *context, int fd)
{
    (void)context;
    storage_close(&fd);
}

static void on_notice(void *context, const char *text)
{
    list_add(&((struct trial *)context)->test->notices, slice_of(text));
}

static void on_end(void *context, int status, const char *why)
{
    struct trial *trial = context;

    trial->has_ended = true;
    trial->status = status;
    fault_format(&trial->failure, 0, "%s",
                 why != NULL ? why : "postern did not run to its end inside");
    (void)event_base_loopbreak(trial->base);
}

static bool await_probe(struct trial *trial, struct fault *fault)
{
    const struct timeval patience = {.tv_sec = PATIENCE_S};

    if (event_base_loopexit(trial->base, &patience) < 0 || event_base_dispatch(trial->base) < 0 ||
        !trial->has_ended)
        return fault_set(fault, "the trial did not finish in %d s", PATIENCE_S);
    return trial->status == STATUS_OK || trial->status == PROBE_MISSED_PROXY ||
           fault_set(fault, "%s", trial->failure.text);
}

bool selftest_run(const struct policy *policy, const struct view *view, struct selftest *test,
                  struct fault *fault)
{
    struct trial trial = {.test = test, .base = event_base_new()};
    AUTO_LIST struct list words = {0}, variables = {0};
    struct sandbox *sandbox = NULL;

    list_add(&words, slice_of(view->manifest->program));
    list_add(&words, slice_of("doctor"));
    list_add(&variables, slice_of(PROBE_VARIABLE "=1"));

    const struct sandbox_request request = {
        .policy = policy,
        .view = view,
        .words = words.at,
        .variables = &variables,
        .events = {.context = &trial,
                   .on_connection = on_connection,
                   .on_inside_listener = on_inside_listener,
                   .on_notice = on_notice,
                   .on_exit = on_end},
    };
    if (trial.base == NULL || words.failed || variables.failed)
        (void)fault_memory(fault);
    else
        sandbox = sandbox_start(trial.base, &request, fault);

    const bool has_run = sandbox != NULL && await_probe(&trial, fault);
    if (has_run)
        sandbox_describe(sandbox, test->findings);
    if (has_run && policy->network.tier == TIER_PROXY_ONLY && trial.status != STATUS_OK)
        test->findings[PROMISE_NETWORK] =
            (struct finding){GRADE_FAILED, {"the proxy was not reached"}, SELFTEST_BREACH_FIX};
    sandbox_free(sandbox);
    if (trial.base != NULL)
        event_base_free(trial.base);
    return has_run;
}
