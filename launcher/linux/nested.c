#include "launcher/linux/nested.h"

#include <string.h>

static const char advice[] =
    "Chromium's own sandbox cannot start inside postern's: give the browser --no-sandbox (for "
    "Puppeteer in args, for Playwright leave chromiumSandbox off). It stays confined by postern";

static bool names_browser(const char *text)
{
    static const char *const names[] = {"chrome", "chromium", "headless_shell",
                                        "msedge", "electron", "puppeteer"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strstr(text, names[i]) != NULL)
            return true;
    return false;
}

bool nested_explain(const struct launch *launch, const char *program)
{
    if (!names_browser(program))
        return false;
    launch_notice(launch, "%s", advice);
    return true;
}

void nested_explain_failure(const struct launch *launch)
{
    bool is_browser = false;

    for (char *const *word = launch->request.words; *word != NULL; word++) {
        if (strstr(*word, "--no-sandbox") != NULL)
            return;
        is_browser |= names_browser(*word);
    }
    if (is_browser && launch->broker == NULL)
        launch_notice(launch, "if the browser did not start: %s", advice);
}
