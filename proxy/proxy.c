#include "proxy/proxy.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/helper.h"
#include "proxy/control/link.h"
#include "proxy/control/settings.h"
#include "proxy/control/startup.h"

struct proxy {
    struct link link;
    const struct policy *first; /* whose secrets it holds */
    struct list stand_ins;
    bool standalone;
};

static bool spawn(struct link *link, struct fault *fault)
{
    int ends[2];

    if (!message_pair(ends, O_NONBLOCK))
        return fault_errno(fault, "cannot start the proxy: socketpair");
    link->socket = ends[0];

    const pid_t pid = helper_start(PROXY_PROCESS_NAME, ends[1], fault);
    (void)close(ends[1]);
    link->pid = pid > 0 ? pid : 0;
    return pid > 0;
}

static bool send_parts(struct link *link, struct slice bytes, struct fault *fault)
{
    for (size_t done = 0; done < bytes.length; done += CONTROL_BODY_MAX) {
        struct slice part = slice_skip(bytes, done);

        if (part.length > CONTROL_BODY_MAX)
            part.length = CONTROL_BODY_MAX;
        if (!link_send(link, (struct control){CONTROL_PART, done > 0, part}, NULL, 0, fault))
            return false;
    }
    return true;
}

static bool launch(struct proxy *proxy, const struct proxy_setup *setup, struct fault *fault)
{
    struct secrets *secrets =
        secrets_new(setup->policy, setup->secret_values, setup->standalone, fault);
    AUTO_WIPE struct buffer startup = {0};
    const bool is_gathered = secrets != NULL && startup_gather(setup, secrets, &startup, fault);

    if (is_gathered)
        secrets_variables(secrets, &proxy->stand_ins);
    secrets_free(secrets);
    return is_gathered && (!proxy->stand_ins.failed || fault_memory(fault)) &&
           spawn(&proxy->link, fault) && send_parts(&proxy->link, buffer_slice(&startup), fault) &&
           link_send(&proxy->link, (struct control){.kind = CONTROL_START}, NULL, 0, fault);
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

bool proxy_adopt_shared(struct proxy *proxy, int fd, const char *token, struct fault *fault)
{
    return link_send(&proxy->link,
                     (struct control){CONTROL_ADOPT, PROXY_SOCKET_FRONT, slice_of(token)}, &fd, 1,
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
    AUTO_WIPE struct buffer settings = {0};

    return secrets_may_follow(proxy->first, policy, fault) &&
           settings_gather(policy, proxy->standalone, &settings, fault) &&
           send_parts(&proxy->link, buffer_slice(&settings), fault) &&
           link_request(&proxy->link, CONTROL_RELOAD, fault);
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
