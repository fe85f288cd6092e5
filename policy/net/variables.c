#include "policy/net/variables.h"

void variables_for_proxy(struct list *variables, const char *url)
{
    static const char loopback[] = "localhost,127.0.0.1,::1";
    /* Clients disagree on the case. ALL_PROXY is left out, since some take it for SOCKS. */
    const char *const settings[][2] = {
        {"http_proxy", url},         {"https_proxy", url},   {"HTTP_PROXY", url},
        {"HTTPS_PROXY", url},        {"no_proxy", loopback}, {"NO_PROXY", loopback},
        {"NODE_USE_ENV_PROXY", "1"},
    };

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        list_set_variable(variables, settings[i][0], settings[i][1]);
}
