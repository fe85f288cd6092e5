/* Which program inside has which TCP socket. */
#include <stdlib.h>

#include "launcher/backend/inet.h"
#include "launcher/darwin/running.h"

struct search {
    pid_t process; /* whose sockets are being visited */
    const struct socket_ends *wanted;
    struct sandbox_server *servers;
    size_t count, most;
};

/* A process chooses its own name, and this one goes into the log and onto the terminal. */
static void name_process(pid_t process, char name[RECORD_NAME_SIZE])
{
    kernel_process_name(process, name);
    for (char *each = name; *each != '\0'; each++)
        if (*each <= ' ' || *each > '~')
            *each = '_';
}

/* Stops at the process that fills the search. */
static void visit_members(const struct sandbox *sandbox, kernel_socket_visitor *visit,
                          struct search *search)
{
    struct kernel_processes inside = {0};

    if (!sandbox->has_ended && members_list(&sandbox->launch.members, &inside)) {
        for (size_t i = 0; i < inside.count && search->count < search->most; i++) {
            search->process = inside.at[i];
            kernel_each_socket(search->process, visit, search);
        }
    }
    free(inside.at);
}

static void note_server(void *context, const struct socket_ends *ends, bool listens)
{
    struct search *search = context;

    if (!listens || search->count == search->most)
        return;
    for (size_t i = 0; i < search->count; i++)
        if (search->servers[i].port == ends->from_port)
            return;
    search->servers[search->count].port = ends->from_port;
    name_process(search->process, search->servers[search->count++].program);
}

size_t sandbox_servers(struct sandbox *sandbox, struct sandbox_server *servers, size_t most)
{
    struct search search = {.servers = servers, .most = most};

    visit_members(sandbox, note_server, &search);
    return search.count;
}

static void note_client(void *context, const struct socket_ends *ends, bool listens)
{
    struct search *search = context;
    const struct socket_ends *wanted = search->wanted;

    if (!listens && ends->protocol == wanted->protocol && ends->from_port == wanted->from_port &&
        ends->to_port == wanted->to_port && inet_same_address(&ends->from, &wanted->from) &&
        inet_same_address(&ends->to, &wanted->to))
        search->count = 1;
}

void sandbox_program(struct sandbox *sandbox, const struct socket_ends *ends,
                     char name[RECORD_NAME_SIZE])
{
    struct search search = {.wanted = ends, .most = 1};

    name[0] = '\0';
    visit_members(sandbox, note_client, &search);
    if (search.count > 0)
        name_process(search.process, name);
}
