#include "launcher/windows/launch.h"

#include "launcher/windows/admission.h"
#include "launcher/windows/environment.h"
#include "launcher/windows/probe/trial.h"
#include "launcher/windows/process/init.h"
#include "launcher/windows/process/refused.h"
#include "logs/message.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"
#include "policy/base/windows/copier.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/wide.h"

#define NOTHING_RAN "nothing was started, since this host does not confine: "

enum {
    UNSEEN_ROWS = 24,
    UNSEEN_COLUMNS = 80,
    LAST_OUTPUT_MS = 1000,
};

/* Wine confines nothing, so the tests of all that comes after the trial have to overrule it. */
static bool tests_overrule(struct launch *launch)
{
#ifdef POSTERN_TEST_HOOKS
    launch->is_untested = getenv("POSTERN_TEST_UNCONFINED") != NULL;
#endif
    return launch->is_untested;
}

void launch_notice(const struct launch *launch, const char *text)
{
    launch->request.events.on_notice(launch->request.events.context, text);
}

static void tell(const struct launch *launch, struct list *notices)
{
    for (size_t i = 0; i < notices->count; i++)
        launch_notice(launch, notices->at[i]);
    list_free(notices);
}

/* The container comes after the journal, by which a sweep finds it. */
static bool make_identity(struct launch *launch, struct list *notices, struct fault *fault)
{
    const bool has_container = !launch->is_weak && identity_can_contain();
    char id[IDENTITY_ID_LENGTH + 1];

    /* If a container is needed and missing, the trial says so, with all else that is wrong. */
    return identity_new_id(id, fault) &&
           identity_name(&launch->identity, slice_of(id), has_container, fault) &&
           ace_journal_open(&launch->journal, launch->request.view->manifest->state,
                            &launch->identity, notices, fault) &&
           identity_open(&launch->identity, fault);
}

/* The probe runs from a copy, so that no file of the user's gets an ACE before it has passed. */
static bool copy_program(struct launch *launch, struct fault *fault)
{
    const char *original = launch->request.view->manifest->program;
    wchar_t from[PATH_MAX], to[PATH_MAX];
    char folder[PATH_MAX];

    if (!path_join(folder, launch->setup.own_path, SETUP_BIN) || mkdir(folder, ACCESSPERMS) != 0 ||
        !path_join(launch->program, folder, "postern.exe") || !wide_from_path(original, from) ||
        !wide_from_path(launch->program, to))
        return fault_errno(fault, "cannot copy postern for the sandbox");
    return CopyFileW(from, to, TRUE) || handle_fail(fault, "cannot copy postern for the sandbox");
}

static bool prepare_files(struct launch *launch, struct list *notices, struct fault *fault)
{
    const struct setup_request request = {.view = launch->request.view,
                                          .folder = launch->journal.folder,
                                          .authority = launch->request.authority,
                                          .variables = launch->request.variables,
                                          .notices = notices};

    return setup_prepare(&launch->setup, &request, fault) && copy_program(launch, fault);
}

static bool open_pipes(struct launch *launch, struct fault *fault)
{
    struct identity *identity = &launch->identity;

    (void)snprintf(launch->request_pipe, sizeof(launch->request_pipe),
                   NAMED_PIPE_PREFIX "postern.%s", identity->id);
    launch->requests =
        pipe_server_new(launch->request_pipe, identity, launch->mailbox, MAIL_REQUEST, fault);
    if (launch->requests == NULL || launch->request.policy->network.tier != TIER_PROXY_ONLY)
        return launch->requests != NULL;
    (void)snprintf(launch->proxy_pipe, sizeof(launch->proxy_pipe),
                   NAMED_PIPE_PREFIX "postern.%s.proxy", identity->id);
    launch->connections =
        pipe_server_new(launch->proxy_pipe, identity, launch->mailbox, MAIL_CONNECTION, fault);
    return launch->connections != NULL;
}

static bool pass_trial(struct launch *launch, struct fault *fault)
{
    const struct trial_request request = {.identity = &launch->identity,
                                          .needs_container = !launch->is_weak,
                                          .folder = launch->journal.folder,
                                          .program = launch->program,
                                          .proxy_pipe = launch->proxy_pipe,
                                          .limits = &launch->limits};
    AUTO_LIST struct list failures = {0};
    AUTO_BUFFER struct buffer text = {0};

    if (!trial_run(&request, &failures, fault))
        return fault_set(fault, "nothing was started, since the sandbox cannot be tested: %s",
                         fault->text);
    if (failures.count == 0 || tests_overrule(launch))
        return true;
    for (size_t i = 0; i < failures.count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? "; " : "", failures.at[i]);
    return fault_set(fault, NOTHING_RAN "%s. See `postern doctor`", buffer_text(&text));
}

static bool grant_files(struct launch *launch, struct list *notices, struct fault *fault)
{
    char temporary[PATH_MAX];

    if (!path_join(temporary, launch->setup.temporary, SETUP_TEMPORARY))
        return fault_set(fault, "the path of the state folder is too long");
    plan_add(&launch->plan, temporary, MARK_WRITE, true);
    plan_add(&launch->plan, launch->setup.own_path, MARK_READ, true);
    return environment_add_windows(&launch->setup, launch->request_pipe, fault) &&
           plan_finish(&launch->plan, fault) &&
           ace_journal_grant(&launch->journal, &launch->plan, &launch->identity.sids, notices,
                             fault);
}

static bool listen_for_requests(struct launch *launch, struct fault *fault)
{
    const struct sandbox_events *events = &launch->request.events;
    const int listener = message_listen(AT_FDCWD, launch->setup.socket);

    if (listener < 0)
        return fault_errno(fault, "cannot listen at %s", launch->setup.socket);
    events->on_inside_listener(events->context, listener);
    return true;
}

/* Even with no terminal it needs a console, or Windows would open one for each program. */
static bool open_console(struct launch *launch, struct fault *fault)
{
    const struct sandbox_terminal *wanted = launch->request.terminal;

    launch->console = wanted != NULL
                          ? pseudo_console_new(wanted->size, &launch->terminal)
                          : pseudo_console_new((struct winsize){UNSEEN_ROWS, UNSEEN_COLUMNS}, NULL);
    return launch->console != NULL || handle_fail(fault, "cannot make a pseudo console");
}

/*
 * The real console never goes in: with it a command could type into the user's shell. isatty does
 * not know a console that was opened only for writing, so every device is replaced by a pipe.
 */
static bool open_stream(struct launch *launch, int fd, HANDLE *stream)
{
    HANDLE self = GetCurrentProcess();
    AUTO_CLOSE int theirs = -1;
    int ends[2];

    if (launch->request.terminal != NULL && launch->request.terminal->streams[fd])
        return true;
    if (GetFileType(descriptor_handle(fd)) == FILE_TYPE_CHAR) {
        if (!fd_pipe(ends, 0))
            return false;
        theirs = ends[fd == STDIN_FILENO ? 0 : 1];

        /* The supervisor gives up its own standard streams once the command runs. */
        const int own = dup(fd);
        launch->copiers[fd] =
            fd == STDIN_FILENO ? copier_start(own, ends[1]) : copier_start(ends[0], own);
        if (own < 0 || launch->copiers[fd] == NULL)
            return false;
    }
    return DuplicateHandle(self, descriptor_handle(theirs >= 0 ? theirs : fd), self, stream, 0,
                           TRUE, DUPLICATE_SAME_ACCESS);
}

static bool pack_plan(const struct launch *launch, struct buffer *packed, struct fault *fault)
{
    struct init_plan plan = {.variables = launch->setup.environment,
                             .refused = launch->refused,
                             .folder = launch->setup.start};

    for (char *const *word = launch->request.words; *word != NULL; word++)
        list_add(&plan.words, slice_of(*word));
    packed->failed = plan.words.failed || launch->refused.failed;
    init_pack(&plan, packed);
    list_free(&plan.words);
    return !packed->failed || fault_memory(fault);
}

static bool start_init(struct launch *launch, struct fault *fault)
{
    AUTO_BUFFER struct buffer packed = {0};
    struct order order = {.kind = ORDER_INIT};

    refused_list(launch->request.view, &launch->refused);
    memcpy(order.proxy_pipe, launch->proxy_pipe, sizeof(order.proxy_pipe));
    launch->job = job_object_new(&launch->limits, fault);

    bool is_going = launch->job != NULL && pack_plan(launch, &packed, fault) &&
                    (mailbox_follow_job(launch->mailbox, launch->job) ||
                     handle_fail(fault, "cannot follow the sandbox's job"));
    for (int fd = STDIN_FILENO; fd < ORDER_STREAMS && is_going; fd++)
        is_going = open_stream(launch, fd, &order.streams[fd]) ||
                   handle_fail(fault, "cannot pass a standard stream into the sandbox");

    const struct order_request request = {
        .identity = &launch->identity,
        .job = launch->job,
        .console = pseudo_console_handle(launch->console),
        .opens_network = launch->request.policy->network.tier == TIER_OPEN,
        .program = launch->program,
        .order = &order,
        .packed = buffer_slice(&packed),
    };
    is_going = is_going && order_start(&request, &launch->init, fault) &&
               (mailbox_watch(launch->mailbox, launch->init.process) ||
                handle_fail(fault, "cannot follow the sandbox's init process"));
    for (size_t i = 0; i < ORDER_STREAMS; i++)
        handle_close(&order.streams[i]);
    return is_going;
}

bool launch_start(struct launch *launch, struct fault *fault)
{
    const struct sandbox_request *request = &launch->request;
    AUTO_LIST struct list notices = {0}, about_run = {0};

    launch->is_weak = request->policy->sandbox.isolation == ISOLATION_TOKEN;

    const bool is_ready = admission_check(request, &about_run, fault) &&
                          job_object_limits(request->policy, &launch->limits, fault) &&
                          plan_add_view(&launch->plan, request->view, fault) &&
                          make_identity(launch, &notices, fault) &&
                          prepare_files(launch, &about_run, fault) && open_pipes(launch, fault) &&
                          pass_trial(launch, fault) && grant_files(launch, &about_run, fault) &&
                          listen_for_requests(launch, fault);
    tell(launch, &notices);
    if (!is_ready)
        return false;
    tell(launch, &about_run);
    tell(launch, &launch->plan.notices);
    return open_console(launch, fault) && start_init(launch, fault);
}

void launch_end(struct launch *launch)
{
    if (launch->job != NULL)
        job_object_empty(launch->job);
    pseudo_console_close(launch->console);
    launch->console = NULL;
    for (int fd = STDIN_FILENO; fd < ORDER_STREAMS; fd++) {
        copier_finish(launch->copiers[fd], fd == STDIN_FILENO ? 0 : LAST_OUTPUT_MS);
        launch->copiers[fd] = NULL;
    }
}

void launch_release(struct launch *launch)
{
    AUTO_LIST struct list notices = {0};

    launch_end(launch);
    storage_close(&launch->terminal);
    pipe_server_free(launch->connections);
    pipe_server_free(launch->requests);
    mailbox_free(launch->mailbox);
    order_release(&launch->init);
    handle_close(&launch->job);
    ace_journal_close(&launch->journal, &launch->identity.sids, &notices);
    identity_close(&launch->identity);
    setup_release(&launch->setup);
    plan_free(&launch->plan);
    list_free(&launch->refused);
    tell(launch, &notices);
}
