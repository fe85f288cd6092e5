#include "launcher/darwin/launch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/backend/inet.h"
#include "launcher/backend/localhost.h"
#include "launcher/backend/rlimits.h"
#include "launcher/darwin/command.h"
#include "logs/message.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/origin.h"
#include "policy/net/variables.h"

enum {
    USER_FOLDERS_MAX = 2,
    OWN_PATHS_MAX = PROBE_PATHS + 2 + USER_FOLDERS_MAX,
};

static bool check_request(const struct sandbox_request *request, struct fault *fault)
{
    const struct policy *policy = request->policy;
    const struct items *services = &policy->sandbox.services;

    if (geteuid() == 0)
        return fault_set(fault, "macOS cannot take root's privileges from a command: run postern "
                                "as an ordinary user");
    if (policy->sandbox.isolation == ISOLATION_NAMESPACES)
        return fault_set(fault, "isolation = namespaces is not possible on macOS: set isolation = "
                                "auto under [sandbox]");
    if (request->events.on_attempt != NULL)
        return fault_set(fault, "--trace is not possible on macOS. To see what is denied, run "
                                "beside it: log stream --predicate 'sender == \"Sandbox\"'");
    for (size_t i = 0; i < services->count; i++)
        if (profile_bars_service(services->at[i].text))
            return origin_refuse(policy, services->at[i].origin, fault,
                                 "%s opens the keychain or starts programs outside the sandbox: "
                                 "remove it, and use a [secret] or `postern escalate`",
                                 services->at[i].text);
    return true;
}

/* The proxy will not see these connections, so all that it would check is checked here. */
static bool may_open_port(const struct rules *rules, uint16_t port)
{
    struct target target;

    return localhost_target(rules, &inet_loopback4, port, &target) &&
           rules_judge_address(rules, NULL, &target, &inet_loopback4, true).outcome ==
               OUTCOME_ALLOW &&
           !rules_inspect(rules, &target);
}

void launch_list_ports(const struct rules *rules, struct launch_ports *ports)
{
    struct port_range ranges[LAUNCH_PORTS_MAX];
    const size_t count = rules_ports(rules, true, ranges, COUNT_OF(ranges));
    size_t named = 0;

    *ports = (struct launch_ports){.are_too_many = count > COUNT_OF(ranges)};
    for (size_t i = 0; i < count && !ports->are_too_many; i++) {
        for (uint32_t port = ranges[i].first; port <= ranges[i].last && !ports->are_too_many;
             port++) {
            ports->are_too_many = ++named > LAUNCH_PORTS_MAX;
            if (!ports->are_too_many && may_open_port(rules, (uint16_t)port))
                ports->at[ports->count++] = (uint16_t)port;
        }
    }
    if (ports->are_too_many)
        ports->count = 0;
}

/*
 * Apple's own programs, such as mktemp and the compilers, ask the system for their temporary folder
 * and ignore TMPDIR. This variable moves each such folder into a subfolder.
 */
static bool make_user_folders(struct launch *launch, struct fault *fault)
{
    const char *name = path_name(launch->setup.temporary);
    AUTO_LIST struct list bases = {0};
    char path[PATH_MAX];

    kernel_user_folders(&bases);
    for (size_t i = 0; i < bases.count && i < USER_FOLDERS_MAX; i++) {
        if (!path_join(path, bases.at[i], name) || mkdir(path, 0700) != 0)
            return fault_errno(fault, "cannot make a private folder in %s", bases.at[i]);
        list_add(&launch->user_folders, slice_of(path));
    }
    list_set_variable(&launch->setup.environment, "DIRHELPER_USER_DIR_SUFFIX", name);
    /* Foundation would take home from the user's account, and not from HOME. */
    if (launch->setup.home != NULL)
        list_set_variable(&launch->setup.environment, "CFFIXED_USER_HOME",
                          launch->setup.home->source);
    return !(bases.failed || launch->user_folders.failed) || fault_memory(fault);
}

/* Every program on the machine can connect to this port, so the proxy asks for the run's token. */
static bool open_front(struct launch *launch, struct fault *fault)
{
    AUTO_WIPE struct buffer url = {0};

    if (launch->request.policy->network.tier != TIER_PROXY_ONLY)
        return true;
    launch->front = fd_socket(AF_INET, SOCK_STREAM);
    launch->proxy_port = inet_listen(launch->front, &inet_loopback4, 0);
    if (launch->proxy_port == 0)
        return fault_errno(fault, "cannot listen for the proxy on loopback");
    if (!members_add_random(&launch->token))
        return fault_errno(fault, "cannot make a token for the proxy");
    buffer_printf(&url, "http://postern:%s@127.0.0.1:%u", launch->token.at, launch->proxy_port);
    variables_for_proxy(&launch->setup.environment, buffer_text(&url));
    launch_list_ports(launch->request.policy->network.rules, &launch->direct);
    return !url.failed || fault_memory(fault);
}

static bool open_channels(struct launch *launch, struct fault *fault)
{
    launch->inside = message_listen(AT_FDCWD, launch->setup.socket);
    if (launch->inside < 0)
        return fault_errno(fault, "cannot listen at %s", launch->setup.socket);
    if (launch->request.terminal == NULL)
        return true;
    launch->plan.terminal = command_open_terminal(&launch->master);
    return launch->plan.terminal >= 0 ||
           fault_errno(fault, "cannot open a terminal for the sandbox");
}

/* macOS ignores RLIMIT_DATA, so init watches the memory. RLIMIT_NPROC counts the whole user. */
static bool plan_exec(struct launch *launch, struct fault *fault)
{
    const uint64_t own = 2; /* init and the starter */
    uint64_t *amounts = launch->plan.rlimits;

    rlimits_choose(launch->request.policy->limits, amounts);
    amounts[LIMIT_MEMORY] = 0;
    if (amounts[LIMIT_PROCESSES] != 0)
        amounts[LIMIT_PROCESSES] += own + kernel_count_processes();
    return launch->setup.environment.failed
               ? fault_memory(fault)
               : exec_prepare(&launch->plan, &launch->request, &launch->setup.environment, fault);
}

static size_t list_own_paths(const struct launch *launch, const char *temporary,
                             struct profile_path paths[OWN_PATHS_MAX])
{
    size_t count = PROBE_PATHS;

    memcpy(paths, launch->decoys.paths, sizeof(launch->decoys.paths));
    paths[count++] = (struct profile_path){launch->setup.own_path, ACCESS_READ, false};
    paths[count++] = (struct profile_path){temporary, ACCESS_WRITE, true};
    for (size_t i = 0; i < launch->user_folders.count; i++)
        paths[count++] = (struct profile_path){launch->user_folders.at[i], ACCESS_WRITE, true};
    return count;
}

/*
 * `ports` has room for the proxy's, the direct ones, and twice those published. A port that is
 * published as itself belongs to the sandbox, so its own programs may connect to it too.
 */
static void choose_ports(const struct launch *launch, uint16_t *ports,
                         struct profile_request *request)
{
    const struct policy *policy = launch->request.policy;
    const size_t published = policy->network.publish_count;
    size_t count = published;

    for (size_t i = 0; i < published; i++) {
        ports[i] = policy->network.publish[i].port;
        if (ports[i] == policy->network.publish[i].host_port)
            ports[count++] = ports[i];
    }
    if (launch->proxy_port != 0)
        ports[count++] = launch->proxy_port;
    for (size_t i = 0; i < launch->direct.count; i++)
        ports[count++] = launch->direct.at[i];
    request->listening = (struct profile_ports){ports, published};
    request->reachable = (struct profile_ports){ports + published, count - published};
}

static bool build_profile(struct launch *launch, struct fault *fault)
{
    const size_t published = launch->request.policy->network.publish_count;
    struct profile_path own[OWN_PATHS_MAX];
    AUTO_LIST struct list listable = {0};
    char temporary[PATH_MAX];

    if (!path_join(temporary, launch->setup.temporary, SETUP_TEMPORARY))
        return fault_errno(fault, "cannot name a folder in %s", launch->setup.temporary);
    setup_agent_folders(&launch->setup, &listable);

    struct profile_request request = {
        .view = launch->request.view,
        .own = own,
        .own_count = list_own_paths(launch, temporary, own),
        .listable = &listable,
        .socket = launch->setup.socket,
        .terminal = launch->master >= 0 ? ptsname(launch->master) : NULL,
        .mark = launch->members.allowed,
    };
    uint16_t *ports = calloc(1 + launch->direct.count + 2 * published, sizeof(*ports));
    if (ports != NULL)
        choose_ports(launch, ports, &request);

    const bool is_built = ports != NULL && !listable.failed
                              ? profile_build(&launch->profile, &request, fault)
                              : fault_memory(fault);
    free(ports);
    return is_built;
}

static bool has_writable_copies(const struct view *view)
{
    VIEW_EACH (entry, view) {
        if (!entry->redundant &&
            (entry->access == ACCESS_REPLACE_WRITABLE || entry->access == ACCESS_REPLACE_BY_LINK))
            return true;
    }
    return false;
}

static bool list_weaker(struct launch *launch, struct fault *fault)
{
    const struct policy *policy = launch->request.policy;
    AUTO_BUFFER struct buffer text = {0};

    if (policy->network.tier == TIER_PROXY_ONLY)
        buffer_add_text(&text, "; clients need the proxy variables");
    if (policy->network.tier != TIER_OPEN)
        buffer_add_text(&text, "; a server needs --publish PORT, and may then face your network");
    if (policy->sandbox.mode != MODE_NETWORK)
        buffer_add_text(&text, "; /tmp is closed (TMPDIR is private)");
    if (has_writable_copies(launch->request.view))
        buffer_add_text(&text, "; git cannot change its config or a guarded file");
    if (launch->direct.count > 0)
        buffer_add_text(&text, "; connections to allowed ports of localhost are not logged");
    for (size_t i = 0; i < policy->sandbox.services.count; i++)
        buffer_printf(&text, "; %s acts outside for the command",
                      policy->sandbox.services.at[i].text);
    if (text.length > 0)
        list_printf(&launch->notices, "on macOS %s. See `postern doctor`", text.at + strlen("; "));
    if (launch->direct.are_too_many)
        list_printf(&launch->notices,
                    "the rules allow over %d ports of localhost, so on macOS they are reached only "
                    "through the proxy: name fewer, or take localhost out of no_proxy",
                    LAUNCH_PORTS_MAX);
    return !(text.failed || launch->notices.failed) || fault_memory(fault);
}

bool launch_prepare(struct launch *launch, const struct sandbox_request *request,
                    struct fault *fault)
{
    const struct setup_request wanted = {
        .view = request->view,
        .authority = request->authority,
        .variables = request->variables,
        .notices = &launch->notices,
    };

    *launch = (struct launch){
        .request = *request, .plan.terminal = -1, .front = -1, .inside = -1, .master = -1};
    return check_request(request, fault) && members_choose_names(&launch->members, fault) &&
           setup_prepare(&launch->setup, &wanted, fault) && make_user_folders(launch, fault) &&
           open_front(launch, fault) && open_channels(launch, fault) && plan_exec(launch, fault) &&
           probe_prepare(&launch->decoys, launch->setup.temporary, request->policy->network.tier,
                         launch->proxy_port, fault) &&
           build_profile(launch, fault) && list_weaker(launch, fault);
}

static void remove_user_folders(const struct launch *launch)
{
    uint64_t size = 0;

    for (size_t i = 0; i < launch->user_folders.count; i++)
        (void)tree_remove(AT_FDCWD, launch->user_folders.at[i], &size);
}

void launch_discard(const struct launch *launch)
{
    remove_user_folders(launch);
    setup_discard(&launch->setup);
}

void launch_release(struct launch *launch)
{
    remove_user_folders(launch);
    setup_release(&launch->setup);
    storage_close(&launch->front);
    storage_close(&launch->inside);
    storage_close(&launch->master);
    storage_close(&launch->plan.terminal);
    exec_release(&launch->plan);
    probe_release(&launch->decoys);
    profile_free(&launch->profile);
    buffer_wipe(&launch->token);
    list_free(&launch->user_folders);
    list_free(&launch->notices);
}
