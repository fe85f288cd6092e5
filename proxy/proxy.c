#include "proxy/proxy.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "proxy/control/link.h"
#include "proxy/control/settings.h"
#include "proxy/process/process.h"

struct proxy {
    struct link link;
    const struct policy *first; /* whose secrets it holds */
    struct list stand_ins;
    bool standalone;
};

static bool spawn(struct link *link, struct process_start *start, struct fault *fault)
{
    sigset_t all;
    sigset_t before;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return fault_errno(fault, "cannot start the proxy: socketpair");
    link->socket = ends[0];
    start->socket = ends[1];
    start->supervisor = getpid();

    /* The child must run none of the supervisor's handlers. */
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    const pid_t pid = fork();
    if (pid == 0)
        process_main(start);
    if (pid < 0)
        (void)fault_errno(fault, "cannot start the proxy: fork");
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)close(ends[1]);
    link->pid = pid > 0 ? pid : 0;
    return pid > 0;
}

static bool launch(struct proxy *proxy, const struct proxy_setup *setup, struct fault *fault)
{
    struct process_start start = {.setup = setup};
    bool launched = false;

    start.secrets = secrets_new(setup->policy, setup->secret_values, setup->standalone, fault);
    if (start.secrets != NULL &&
        settings_gather(setup->policy, setup->standalone, false, &start.settings, fault)) {
        secrets_variables(start.secrets, &proxy->stand_ins);
        launched =
            proxy->stand_ins.failed ? fault_memory(fault) : spawn(&proxy->link, &start, fault);
    }
    buffer_wipe(&start.settings);
    secrets_free(start.secrets);
    return launched;
}

struct proxy *proxy_start(struct event_base *base, const struct proxy_setup *setup,
                          struct fault *fault)
{
    struct proxy *proxy = calloc(1, sizeof(*proxy));

    if (proxy == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    proxy->link = (struct link){.events = setup->events, .socket = -1, .unanswered = 1};
    proxy->first = setup->policy;
    proxy->standalone = setup->standalone;
    if (launch(proxy, setup, fault) && (link_watch(&proxy->link, base) || fault_memory(fault)))
        return proxy;
    proxy_free(proxy);
    return NULL;
}

bool proxy_await(struct proxy *proxy, struct fault *fault)
{
    return link_await(&proxy->link, fault);
}

bool proxy_client_trust(struct proxy *proxy, struct list *variables, struct buffer *certificate,
                        struct fault *fault)
{
    if (!link_request(&proxy->link, CONTROL_TRUST, fault))
        return false;
    if (!control_is_certificate(buffer_slice(&proxy->link.answer)))
        return fault_set(fault, "the proxy's authority is not a certificate");
    buffer_add(certificate, buffer_slice(&proxy->link.answer));
    for (size_t i = 0; i < proxy->stand_ins.count; i++)
        list_add(variables, slice_of(proxy->stand_ins.at[i]));
    return !(certificate->failed || variables->failed) || fault_memory(fault);
}

bool proxy_adopt(struct proxy *proxy, enum proxy_socket kind, int fd, struct fault *fault)
{
    return link_send(&proxy->link, (struct control){.kind = CONTROL_ADOPT, .number = kind}, &fd, 1,
                     fault);
}

bool proxy_serve(struct proxy *proxy, int fd, const struct target *target, struct fault *fault)
{
    char text[TARGET_TEXT_SIZE] = "";

    if (target != NULL)
        (void)target_format(target, text);
    return link_send(&proxy->link, (struct control){CONTROL_SERVE, 0, slice_of(text)}, &fd, 1,
                     fault);
}

bool proxy_join(struct proxy *proxy, int one, int other, struct fault *fault)
{
    const int fds[] = {one, other};

    return link_send(&proxy->link, (struct control){.kind = CONTROL_JOIN}, fds, COUNT_OF(fds),
                     fault);
}

bool proxy_reload(struct proxy *proxy, const struct policy *policy, struct fault *fault)
{
    struct buffer settings = {0};
    bool sent = secrets_may_follow(proxy->first, policy, fault) &&
                settings_gather(policy, proxy->standalone, true, &settings, fault);

    for (size_t done = 0; sent && done < settings.length; done += CONTROL_BODY_MAX) {
        struct slice part = slice_skip(buffer_slice(&settings), done);
        if (part.length > CONTROL_BODY_MAX)
            part.length = CONTROL_BODY_MAX;
        sent =
            link_send(&proxy->link, (struct control){CONTROL_PART, done > 0, part}, NULL, 0, fault);
    }
    buffer_wipe(&settings);
    return sent && link_request(&proxy->link, CONTROL_RELOAD, fault);
}

void proxy_answer(struct proxy *proxy, uint32_t id, bool allow, const char *why_not)
{
    char detail[RECORD_TEXT_SIZE] = "";

    if (!allow && why_not != NULL)
        (void)slice_copy(slice_of(why_not), detail, sizeof(detail));
    link_tell(&proxy->link, allow ? CONTROL_ALLOW : CONTROL_REFUSE, id, slice_of(detail));
}

void proxy_export(struct proxy *proxy, const struct record *record)
{
    AUTO_BUFFER struct buffer line = {0};

    record_format(record, &line);
    if (!line.failed && line.length <= CONTROL_BODY_MAX)
        link_tell(&proxy->link, CONTROL_EXPORT, 0, buffer_slice(&line));
}

void proxy_pause(const struct proxy *proxy, bool paused)
{
    if (proxy != NULL && proxy->link.pid != 0)
        (void)kill(proxy->link.pid, paused ? SIGSTOP : SIGCONT);
}

void proxy_drain(struct proxy *proxy)
{
    proxy->link.is_draining = true;
    link_tell(&proxy->link, CONTROL_DRAIN, 0, slice_of(""));
}

void proxy_stop(struct proxy *proxy)
{
    if (proxy != NULL)
        link_tell(&proxy->link, CONTROL_STOP, 0, slice_of(""));
}

void proxy_free(struct proxy *proxy)
{
    if (proxy == NULL)
        return;
    proxy_stop(proxy);
    link_close(&proxy->link);
    list_free(&proxy->stand_ins);
    free(proxy);
}
