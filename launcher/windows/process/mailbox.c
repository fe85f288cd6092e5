#include "launcher/windows/process/mailbox.h"

#include <sys/socket.h>

#include "policy/base/loop.h"
#include "policy/base/storage.h"

struct mailbox {
    HANDLE port, thread, watch;
    int ends[2]; /* the loop's, and the thread's */
    struct event *readable;
    void (*on_mail)(void *context, const struct mail *mail);
    void *context;
    struct mail next;
    size_t received; /* of `next` */
};

static DWORD WINAPI forward(void *context)
{
    const struct mailbox *mailbox = context;
    OVERLAPPED *value;
    ULONG_PTR topic;
    DWORD kind;

    while (GetQueuedCompletionStatus(mailbox->port, &kind, &topic, &value, INFINITE) &&
           topic != MAIL_CLOSING) {
        const struct mail mail = {(enum mail_topic)topic, kind, value};
        if (!storage_write_fd(mailbox->ends[1], (struct slice){(const char *)&mail, sizeof(mail)}))
            break;
    }
    return 0;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct mailbox *mailbox = context;
    const ssize_t count = recv(fd, (char *)&mailbox->next + mailbox->received,
                               sizeof(mailbox->next) - mailbox->received, 0);

    (void)what;
    if (count <= 0) {
        loop_drop(&mailbox->readable);
        return;
    }
    mailbox->received = (mailbox->received + (size_t)count) % sizeof(mailbox->next);
    if (mailbox->received == 0)
        mailbox->on_mail(mailbox->context, &(struct mail){mailbox->next.topic, mailbox->next.kind,
                                                          mailbox->next.value});
}

struct mailbox *mailbox_new(struct event_base *base,
                            void (*on_mail)(void *context, const struct mail *mail), void *context,
                            struct fault *fault)
{
    struct mailbox *mailbox = malloc(sizeof(*mailbox));

    if (mailbox == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    *mailbox = (struct mailbox){.ends = {-1, -1}, .on_mail = on_mail, .context = context};
    mailbox->port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, NULL, 0, 1);
    if (mailbox->port != NULL && socketpair(AF_UNIX, SOCK_STREAM, 0, mailbox->ends) == 0)
        mailbox->readable = loop_watch(base, mailbox->ends[0], EV_READ, on_readable, mailbox);
    if (mailbox->readable != NULL)
        mailbox->thread = handle_start_thread(forward, mailbox);
    if (mailbox->thread != NULL)
        return mailbox;
    (void)handle_fail(fault, "cannot prepare to follow the sandbox");
    mailbox_free(mailbox);
    return NULL;
}

bool mailbox_follow_job(struct mailbox *mailbox, HANDLE job)
{
    JOBOBJECT_ASSOCIATE_COMPLETION_PORT link = {ULongToPtr(MAIL_JOB), mailbox->port};

    return SetInformationJobObject(job, JobObjectAssociateCompletionPortInformation, &link,
                                   sizeof(link));
}

static void CALLBACK on_ended(void *mailbox, BOOLEAN has_timed_out)
{
    (void)has_timed_out;
    (void)mailbox_post(mailbox, MAIL_ENDED, NULL);
}

bool mailbox_watch(struct mailbox *mailbox, HANDLE process)
{
    return RegisterWaitForSingleObject(&mailbox->watch, process, on_ended, mailbox, INFINITE,
                                       WT_EXECUTEONLYONCE);
}

bool mailbox_post(struct mailbox *mailbox, enum mail_topic topic, void *value)
{
    return PostQueuedCompletionStatus(mailbox->port, 0, topic, value);
}

void mailbox_free(struct mailbox *mailbox)
{
    if (mailbox == NULL)
        return;
    if (mailbox->watch != NULL)
        (void)UnregisterWaitEx(mailbox->watch, INVALID_HANDLE_VALUE);
    loop_drop(&mailbox->readable);
    /* The thread is waiting either to write, which this ends, or for mail. */
    storage_close(&mailbox->ends[0]);
    if (mailbox->thread != NULL && mailbox_post(mailbox, MAIL_CLOSING, NULL))
        (void)WaitForSingleObject(mailbox->thread, INFINITE);
    handle_close(&mailbox->thread);
    handle_close(&mailbox->port);
    storage_close(&mailbox->ends[1]);
    free(mailbox);
}
