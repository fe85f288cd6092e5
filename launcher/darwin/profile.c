/*
 * The parts of a profile that are not about the view's files.
 *
 * Of the rules for one operation, the last whose filter matches decides. A rule with no filter only
 * sets what holds when none does.
 */
#include "launcher/darwin/profile.h"

#include "policy/files/known.h"

static const char processes[] =
    "(version 1)\n"
    "(deny default)\n"
    "\n"
    "; Processes. \"default\" does not cover process-info*, which shows their environments.\n"
    "(deny process-info*)\n"
    "(allow process-fork)\n"
    "(allow process-info* (target self) (target same-sandbox))\n"
    "(allow signal (target self) (target same-sandbox))\n"
    "(allow ipc-posix-sem)\n"
    "(allow ipc-posix-shm (ipc-posix-name-prefix \"/psm_\"))\n"
    "\n"
    "; What runtimes ask about the machine. kern.procargs2 must never match.\n"
    "(allow sysctl-read\n"
    "  (sysctl-name-prefix \"hw.\")\n"
    "  (sysctl-name-prefix \"machdep.cpu.\")\n"
    "  (sysctl-name-prefix \"sysctl.\")\n"
    "  (sysctl-name-prefix \"kern.os\")\n"
    "  (sysctl-name-prefix \"kern.max\")\n"
    "  (sysctl-name-prefix \"kern.proc.pid.\")\n"
    "  (sysctl-name-prefix \"kern.proc.pgrp.\")\n"
    "  (sysctl-name-prefix \"net.routetable.\")\n"
    "  (sysctl-name \"kern.argmax\")\n"
    "  (sysctl-name \"kern.boottime\")\n"
    "  (sysctl-name \"kern.hostname\")\n"
    "  (sysctl-name \"kern.ngroups\")\n"
    "  (sysctl-name \"kern.secure_kernel\")\n"
    "  (sysctl-name \"kern.usrstack64\")\n"
    "  (sysctl-name \"kern.version\")\n"
    "  (sysctl-name \"vm.loadavg\"))\n"
    "; Java reads this one with a call that counts as a write.\n"
    "(allow sysctl-write (sysctl-name \"kern.grade_cputype\"))\n";

static const char terminals[] =
    "(allow file-read-metadata (subpath \"/dev\"))\n"
    "(allow file-read-data (literal \"/dev\"))\n"
    "; Only a terminal that was made inside has this extension.\n"
    "(allow pseudo-tty)\n"
    "(allow file-read* file-write*\n"
    "  (require-all (regex #\"^/dev/ttys[0-9]+$\") (extension \"com.apple.sandbox.pty\")))\n"
    "(allow file-ioctl (regex #\"^/dev/ttys[0-9]+$\"))\n";

static const char open_network[] =
    "(allow network-outbound (remote ip \"*:*\"))\n"
    "(allow network-bind network-inbound (local ip \"*:*\"))\n"
    "(allow network-outbound\n"
    "  (literal \"/private/var/run/mDNSResponder\")\n"
    "  (control-name \"com.apple.netsrc\"))\n"
    "(allow system-socket\n"
    "  (socket-domain AF_ROUTE)\n"
    "  (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))\n";

static const char last_rules[] =
    "\n"
    "; No XPC service of a framework, which would run outside.\n"
    "(deny mach-lookup (xpc-service-name-prefix \"\"))\n"
    "; F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open only for reading.\n"
    "(deny system-fcntl (fcntl-command 80 110))\n"
    "; TIOCSTI types into a terminal.\n"
    "(deny file-ioctl (ioctl-command 2147578994))\n";

/* Users and groups, and where a user's temporary folder is. */
static const char *const needed_services[] = {"com.apple.system.opendirectoryd.libinfo",
                                              "com.apple.system.opendirectoryd.membership",
                                              "com.apple.bsd.dirhelper", NULL};

/* These resolve names or fetch from the network for their callers. */
static const char *const network_services[] = {
    "com.apple.SystemConfiguration.DNSConfiguration", "com.apple.SystemConfiguration.configd",
    "com.apple.networkd", "com.apple.trustd.agent", NULL};

/* The starts of the names behind the keychain, and of those that start or drive other programs. */
static const char *const barred_services[] = {"com.apple.SecurityServer", "com.apple.securityd",
                                              "com.apple.secd",           "com.apple.security.",
                                              "com.apple.coreservices.",  "com.apple.lsd.",
                                              "com.apple.CoreServices.",  NULL};

bool profile_bars_service(const char *name)
{
    for (const char *const *start = barred_services; *start != NULL; start++)
        if (slice_starts(slice_of(name), *start))
            return true;
    return false;
}

size_t profile_add_parameter(struct profile *profile, struct slice value)
{
    const size_t number = profile->parameters.count / 2;

    list_printf(&profile->parameters, "P%zu", number);
    list_add(&profile->parameters, value);
    return number;
}

void profile_add_filter(struct profile *profile, const char *filter, size_t parameter)
{
    buffer_printf(&profile->text, "\n  (%s (param \"P%zu\"))", filter, parameter);
}

static void add_devices(struct profile *profile, const char *terminal)
{
    struct buffer *text = &profile->text;

    buffer_add_text(text, "\n; Devices.\n(allow file-read* file-write-data file-ioctl");
    for (const char *const *device = known_devices; *device != NULL; device++)
        buffer_printf(text, "\n  (literal \"%s\")", *device);
    buffer_add_text(text, "\n  (literal \"/dev/ptmx\")\n  (subpath \"/dev/fd\")");
    if (terminal != NULL)
        profile_add_filter(profile, "literal", profile_add_parameter(profile, slice_of(terminal)));
    buffer_printf(text, ")\n%s", terminals);
}

static void add_service_names(struct buffer *text, const char *const *names)
{
    for (; *names != NULL; names++)
        buffer_printf(text, "\n  (global-name \"%s\")", *names);
}

static void add_services(struct profile *profile, const struct profile_request *request)
{
    const struct policy *policy = request->view->policy;
    const struct items *named = &policy->sandbox.services;

    buffer_add_text(&profile->text, "\n; Services.\n(allow mach-lookup");
    add_service_names(&profile->text, needed_services);
    if (policy->network.tier == TIER_OPEN)
        add_service_names(&profile->text, network_services);
    for (size_t i = 0; i < named->count; i++)
        profile_add_filter(profile, "global-name",
                           profile_add_parameter(profile, slice_of(named->at[i].text)));
    profile_add_filter(profile, "global-name",
                       profile_add_parameter(profile, slice_of(request->mark)));
    buffer_add_text(&profile->text, ")\n");
}

static void add_socket_folder(struct profile *profile, const char *folder)
{
    const size_t number = profile_add_parameter(profile, slice_of(folder));

    buffer_printf(
        &profile->text,
        "(allow network-bind network-inbound (local unix-socket (subpath (param \"P%zu\"))))\n"
        "(allow network-outbound (remote unix-socket (subpath (param \"P%zu\"))))\n",
        number, number);
}

static void add_socket(struct profile *profile, const char *path)
{
    buffer_printf(&profile->text,
                  "(allow network-outbound (remote unix-socket (subpath (param \"P%zu\"))))\n",
                  profile_add_parameter(profile, slice_of(path)));
}

/* A rule cannot tell who made a socket, so those of the sandbox's own folders count as its own. */
static void add_sockets(struct profile *profile, const struct profile_request *request)
{
    const struct view *view = request->view;

    buffer_add_text(&profile->text, "\n; Unix sockets. The rules for files do not govern them.\n"
                                    "(allow system-socket (socket-domain AF_UNIX))\n");
    VIEW_EACH (entry, view) {
        if (entry->access == ACCESS_HOME)
            add_socket_folder(profile, entry->source);
    }
    for (size_t i = 0; i < request->own_count; i++)
        if (request->own[i].has_sockets)
            add_socket_folder(profile, request->own[i].path);
    if (request->socket != NULL)
        add_socket(profile, request->socket);
    for (size_t i = 0; i < view->sockets.count; i++)
        add_socket(profile, view->sockets.at[i]);
}

/* An outbound rule must name the remote end: one on the local end would match every connection. */
static void add_network(struct buffer *text, const struct profile_request *request)
{
    buffer_add_text(text, "\n; The network.\n");
    if (request->view->policy->network.tier == TIER_OPEN) {
        buffer_add_text(text, open_network);
        return;
    }
    for (size_t i = 0; i < request->reachable.count; i++)
        buffer_printf(text, "(allow network-outbound (remote tcp \"localhost:%u\"))\n",
                      request->reachable.at[i]);
    for (size_t i = 0; i < request->listening.count; i++)
        buffer_printf(text, "(allow network-bind network-inbound (local tcp \"localhost:%u\"))\n",
                      request->listening.at[i]);
}

bool profile_build(struct profile *profile, const struct profile_request *request,
                   struct fault *fault)
{
    buffer_add_text(&profile->text, processes);
    if (!profile_add_files(profile, request))
        return fault_memory(fault);
    add_devices(profile, request->terminal);
    add_services(profile, request);
    add_sockets(profile, request);
    add_network(&profile->text, request);
    buffer_add_text(&profile->text, last_rules);
    return !(profile->text.failed || profile->parameters.failed) || fault_memory(fault);
}

void profile_free(struct profile *profile)
{
    buffer_free(&profile->text);
    list_free(&profile->parameters);
}
