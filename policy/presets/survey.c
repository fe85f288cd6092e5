#include "policy/presets/survey.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/config/ini.h"
#include "policy/config/storage.h"
#include "policy/files/outside.h"
#include "policy/presets/capture.h"
#include "policy/presets/mirrors.h"
#include "policy/presets/presets.h"

enum {
    SETTINGS_SIZE_MAX = 1 << 20
};

/* The URLs that count lie between each `from` and the next `to`, or with NULL anywhere. */
struct reading {
    const char *from, *to;
    const char *variables; /* that tell the tool of them inside; NULL if it has none */
    const char *joint;     /* between several URLs; NULL if it takes only the first */
};

static const struct tool {
    const char *name;
    const char *programs;
    const char *question; /* its arguments; or a ~/FILE or a $VARIABLE, if it cannot be asked */
    struct reading readings[2];
    mirrors_reader *reader;    /* finds the URLs in place of `from` and `to`, or NULL */
    const char *settings_name; /* in a private home, of the file that `reader` writes */
} tools[] = {
    {"npm",
     "npm",
     "config list -l",
     {{NULL, NULL, "npm_config_registry YARN_NPM_REGISTRY_SERVER", NULL}},
     mirrors_of_npm,
     ".npmrc"},
    {"npm", "pnpm", "config get registry", {{NULL, NULL, "npm_config_registry", NULL}}, NULL, NULL},
    {"pypi",
     "pip pip3",
     "config list",
     {{".index-url=", "\n", "PIP_INDEX_URL UV_DEFAULT_INDEX", NULL},
      {".extra-index-url=", "\n", "PIP_EXTRA_INDEX_URL UV_INDEX", " "}},
     NULL,
     NULL},
    {"apt", "apt-get", "indextargets --no-release-info --format $(REPO_URI)", {{0}}, NULL, NULL},
    {"conda",
     "conda mamba micromamba",
     "info --json",
     {{"\"channels\"", "]", "CONDA_CHANNELS", ","}},
     NULL,
     NULL},
    {"go", "go", "env GOPROXY", {{NULL, NULL, "GOPROXY", ","}}, NULL, NULL},
    {"cargo", "cargo", "~/.cargo/config.toml", {{0}}, mirrors_of_cargo, ".cargo/config.toml"},
    {"maven", "mvn gradle", "~/.m2/settings.xml", {{0}}, mirrors_of_maven, ".m2/settings.xml"},
    {"rubygems", "gem", "sources --list", {{NULL, NULL, "BUNDLE_MIRROR__ALL", NULL}}, NULL, NULL},
    {"huggingface",
     "hf huggingface-cli",
     "$HF_ENDPOINT",
     {{NULL, NULL, "HF_ENDPOINT", NULL}},
     NULL,
     NULL},
};

size_t survey_count(void)
{
    return COUNT_OF(tools);
}

static bool find_program(const struct policy *policy, const char *names, struct buffer *program)
{
    AUTO_LIST struct list each = {0};
    struct fault ignored;

    (void)policy_split_words(names, &each);
    for (size_t i = 0; i < each.count; i++) {
        buffer_truncate(program, 0);
        if (outside_find(policy, each.at[i], program, &ignored))
            return true;
    }
    return false;
}

static bool ask(const struct policy *policy, const struct tool *tool, const char *program,
                struct buffer *answer, struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_LIST struct list words = {0};

    if (tool->question[0] == '$') {
        const char *value = getenv(tool->question + 1);
        buffer_add_text(answer, value != NULL ? value : "");
        return true;
    }
    if (tool->question[0] == '~') {
        buffer_printf(&path, "%s%s", policy->places.home, tool->question + 1);
        return storage_read(buffer_text(&path), SETTINGS_SIZE_MAX, answer, fault) ||
               errno == ENOENT;
    }
    list_add(&words, slice_of(program));
    return (policy_split_words(tool->question, &words) || fault_memory(fault)) &&
           capture_output(policy, words.at, answer, fault);
}

static void find_urls(const struct tool *tool, const struct reading *reading, const char *text,
                      struct list *urls)
{
    const char *at = reading->from != NULL ? strstr(text, reading->from) : text;

    while (at != NULL) {
        const char *end = reading->to != NULL ? strstr(at + 1, reading->to) : NULL;
        while ((at = strstr(at, "http")) != NULL && (end == NULL || at < end)) {
            struct slice url = {at, 0};
            while (at[url.length] > ' ' && at[url.length] < 0x7f &&
                   strchr("\"',|<>\\", at[url.length]) == NULL)
                url.length++;
            (void)mirrors_add_url(url, strcmp(tool->name, "conda") == 0, urls);
            at += url.length;
        }
        at = end != NULL && reading->from != NULL ? strstr(end, reading->from) : NULL;
    }
}

static bool names_host(struct slice text, const char *host)
{
    struct slice line;
    struct slice item;

    while (slice_cut(&text, '\n', &line)) {
        if (!slice_starts(line, "allow"))
            continue;
        while (ini_next_item(&line, true, &item))
            if (slice_is(slice_skip(item, slice_starts(item, ".")), host))
                return true;
    }
    return false;
}

/* Adds the rule for each URL that the built-in preset does not name. */
static bool add_rules(const struct list *urls, struct slice built_in, struct list *rules)
{
    char rule[TARGET_TEXT_SIZE];
    struct target target;
    struct fault ignored;
    bool is_mirror = false;

    for (size_t i = 0; i < urls->count; i++) {
        if (!pattern_parse_target(&target, slice_of(urls->at[i]), 0, &ignored) ||
            names_host(built_in, target.host))
            continue;
        is_mirror = true;
        if (target.port == PORT_HTTP || target.port == PORT_HTTPS)
            target.port = 0;
        if (!list_has(rules, target_format(&target, rule)))
            list_add(rules, slice_of(rule));
    }
    return is_mirror;
}

static void add_variables(const struct reading *reading, const struct list *urls,
                          struct buffer *out)
{
    struct slice names = slice_of(reading->variables != NULL ? reading->variables : "");
    struct slice name;

    while (ini_next_item(&names, false, &name)) {
        buffer_printf(out, "set = %.*s=\"%s", SLICE_ARGS(name), urls->at[0]);
        for (size_t i = 1; reading->joint != NULL && i < urls->count; i++)
            buffer_printf(out, "%s%s", reading->joint, urls->at[i]);
        buffer_add_text(out, "\"\n");
    }
}

static void write_preset(const struct tool *tool, const char *answer, struct survey_result *result)
{
    AUTO_LIST struct list rules = {0};
    AUTO_BUFFER struct buffer variables = {0};
    const struct preset built_in = presets_find_built_in(slice_of(tool->name));
    struct buffer *out = &result->preset;

    for (size_t i = 0; i < COUNT_OF(tool->readings); i++) {
        AUTO_LIST struct list urls = {0};
        if (i == 0 && tool->reader != NULL)
            tool->reader(slice_of(answer), &urls, &result->settings);
        else if (i == 0 || tool->readings[i].from != NULL)
            find_urls(tool, &tool->readings[i], answer, &urls);
        if (urls.count == MIRRORS_URLS_MAX)
            (void)fault_set(&result->problem, "any URL after the first %d is passed over",
                            MIRRORS_URLS_MAX);
        result->preset.failed |= urls.failed;
        if (add_rules(&urls, built_in.text, &rules))
            add_variables(&tool->readings[i], &urls, &variables);
    }
    if (rules.count == 0) {
        buffer_free(&result->settings);
        return;
    }
    buffer_printf(out, "# This machine's %s registry " MIRRORS_MARK "\n", tool->name);
    buffer_add_text(out, "# A registry may accept uploads to anyone's account.\n");
    buffer_add_text(out, "[network]\n");
    if (result->built_in)
        buffer_printf(out, "allow = @%s\n", tool->name);
    for (size_t i = 0; i < rules.count; i++)
        buffer_printf(out, "allow_private = %s\n", rules.at[i]);
    if (variables.length > 0)
        buffer_printf(out, "\n[environment]\n%s", variables.at);
    out->failed |= rules.failed || variables.failed;
}

void survey_tool(const struct policy *policy, size_t index, struct survey_result *result)
{
    AUTO_BUFFER struct buffer program = {0};
    AUTO_BUFFER struct buffer answer = {0};
    const struct tool *tool = &tools[index];
    struct fault fault;

    result->name = tool->name;
    result->settings_name = tool->settings_name;
    result->built_in = presets_find_built_in(slice_of(tool->name)).file != NULL;
    /* A second row for one preset stands in only where the first one's tool is missing. */
    if (index > 0 && strcmp(tool[-1].name, tool->name) == 0 &&
        find_program(policy, tool[-1].programs, &program))
        return;
    result->installed = find_program(policy, tool->programs, &program);
    if (!result->installed)
        return;
    if (!ask(policy, tool, buffer_text(&program), &answer, &fault)) {
        result->problem = fault;
        return;
    }
    write_preset(tool, buffer_text(&answer), result);
    if (result->preset.length == 0 && !result->built_in)
        fault_format(&result->problem, 0, "%s named no http or https registry", program.at);
}
