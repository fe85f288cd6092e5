#include "policy/net/variables.h"

#include <unistd.h>

#include "policy/net/endpoints.h"
#include "policy/net/target.h"

/* Servers print 0.0.0.0 as their address, and a connection to it reaches this host. */
#define LOOPBACK "localhost,127.0.0.1,::1,0.0.0.0"

static void set_all(struct list *variables, const char *url, const char *exempt)
{
    /* Clients disagree on the case. ALL_PROXY is left out, since some take it for SOCKS. */
    const char *const settings[][2] = {
        {"http_proxy", url},  {"https_proxy", url}, {"HTTP_PROXY", url},
        {"HTTPS_PROXY", url}, {"no_proxy", exempt}, {"NO_PROXY", exempt},
    };

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        list_set_variable(variables, settings[i][0], settings[i][1]);
}

void variables_for_proxy(struct list *variables, const char *url)
{
    set_all(variables, url, LOOPBACK);
    list_set_variable(variables, "NODE_USE_ENV_PROXY", "1");
}

void variables_add_own_names(struct buffer *text, char separator)
{
    char name[HOST_MAX + 1] = "";
    struct target target;

    buffer_printf(text, "%clocalhost.localdomain", separator);
    if (gethostname(name, sizeof(name) - 1) != 0 || !target_from_host(&target, slice_of(name), 0))
        return;
    buffer_printf(text, "%c%s", separator, target.host);
    if (!target.is_address && strchr(target.host, '.') != NULL)
        buffer_printf(text, "%c%.*s", separator, (int)strcspn(target.host, "."), target.host);
}

/* Without NODE_USE_ENV_PROXY, of which Node 22 warns at each start, Node takes the direct route. */
void variables_for_sandbox(struct list *variables, const char *url)
{
    AUTO_BUFFER struct buffer exempt = {0};

    /* Few clients take a range, so Debian's address for the host's name is spelled out. */
    buffer_add_text(&exempt, LOOPBACK ",::,127.0.1.1,127.0.0.0/8,ip6-localhost," SANDBOX_ADDRESS4
                                      "," SANDBOX_ADDRESS6);
    variables_add_own_names(&exempt, ',');
    set_all(variables, url, buffer_text(&exempt));
    variables->failed |= exempt.failed;
}
