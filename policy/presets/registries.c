#include "policy/presets/registries.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/storage.h"
#include "policy/config/ini.h"
#include "policy/files/outside.h"
#include "policy/presets/capture.h"
#include "policy/presets/mirrors.h"
#include "policy/presets/presets.h"

enum {
    ANSWER_SIZE_MAX = 1 << 20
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
    /* The tools of one preset stand together. A variable keeps the first value that it gets. */
    {"npm",
     "yarn",
     "~/.yarnrc.yml",
     {{NULL, NULL, "YARN_NPM_REGISTRY_SERVER", NULL}},
     mirrors_of_yarn,
     ".yarnrc.yml"},
    {"npm",
     "yarn",
     "~/.yarnrc",
     {{NULL, NULL, "YARN_REGISTRY", NULL}},
     mirrors_of_yarn_classic,
     ".yarnrc"},
    {"npm",
     "npm",
     "config list -l",
     {{NULL, NULL, "npm_config_registry YARN_NPM_REGISTRY_SERVER", NULL}},
     mirrors_of_npm,
     ".npmrc"},
    /* From version 11 on, pnpm has files and variables of its own. */
    {"npm",
     "pnpm",
     "config list --json",
     {{NULL, NULL, "pnpm_config_registry npm_config_registry", NULL}},
     mirrors_of_npm,
     ".config/pnpm/auth.ini"},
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
        return storage_read(buffer_text(&path), ANSWER_SIZE_MAX, answer, fault) || errno == ENOENT;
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
                          struct list *variables)
{
    AUTO_LIST struct list names = {0};
    AUTO_BUFFER struct buffer value = {0};

    buffer_add_text(&value, urls->at[0]);
    for (size_t i = 1; reading->joint != NULL && i < urls->count; i++)
        buffer_printf(&value, "%s%s", reading->joint, urls->at[i]);
    if (reading->variables != NULL && !policy_split_words(reading->variables, &names))
        variables->failed = true;
    for (size_t i = 0; i < names.count; i++)
        if (list_variable(variables, names.at[i]) == NULL)
            list_set_variable(variables, names.at[i], buffer_text(&value));
    variables->failed |= value.failed;
}

/* What a preset is made from. */
struct findings {
    struct list rules, variables;
};

static void read_answer(const struct tool *tool, const char *answer, struct findings *findings,
                        struct registry *registry)
{
    const struct preset built_in = presets_find_built_in(slice_of(tool->name));
    AUTO_BUFFER struct buffer settings = {0};
    bool is_mirror = false;

    for (size_t i = 0; i < COUNT_OF(tool->readings); i++) {
        AUTO_LIST struct list urls = {0};
        bool has_main = true;
        if (i == 0 && tool->reader != NULL)
            has_main = tool->reader(slice_of(answer), &urls, &settings);
        else if (i == 0 || tool->readings[i].from != NULL)
            find_urls(tool, &tool->readings[i], answer, &urls);
        if (urls.count == MIRRORS_URLS_MAX)
            list_printf(&registry->problems, "any URL after the first %d is passed over",
                        MIRRORS_URLS_MAX);
        findings->rules.failed |= urls.failed;
        if (!add_rules(&urls, built_in.text, &findings->rules))
            continue;
        is_mirror = true;
        if (has_main)
            add_variables(&tool->readings[i], &urls, &findings->variables);
    }
    if (is_mirror && settings.length > 0) {
        list_add(&registry->files, slice_of(tool->settings_name));
        list_add(&registry->files, buffer_slice(&settings));
    }
    registry->files.failed |= settings.failed;
}

static void write_preset(const struct findings *findings, struct registry *registry)
{
    struct buffer *out = &registry->preset;

    buffer_printf(out, "# This machine's %s registry " MIRRORS_MARK "\n", registry->name);
    buffer_add_text(out, "# A registry may accept uploads to anyone's account.\n");
    buffer_add_text(out, "[network]\n");
    if (registry->built_in)
        buffer_printf(out, "allow = @%s\n", registry->name);
    for (size_t i = 0; i < findings->rules.count; i++)
        buffer_printf(out, "allow_private = %s\n", findings->rules.at[i]);
    if (findings->variables.count > 0)
        buffer_add_text(out, "\n[environment]\n");
    for (size_t i = 0; i < findings->variables.count; i++) {
        struct slice value = slice_of(findings->variables.at[i]);
        struct slice name;
        (void)slice_cut(&value, '=', &name);
        buffer_printf(out, "set = %.*s=\"%.*s\"\n", SLICE_ARGS(name), SLICE_ARGS(value));
    }
}

static void consult(const struct policy *policy, const struct tool *tool, struct findings *findings,
                    struct registry *registry)
{
    AUTO_BUFFER struct buffer program = {0};
    AUTO_BUFFER struct buffer answer = {0};
    struct fault fault;

    if (!find_program(policy, tool->programs, &program))
        return;
    registry->installed = true;
    if (ask(policy, tool, buffer_text(&program), &answer, &fault))
        read_answer(tool, buffer_text(&answer), findings, registry);
    else
        list_add(&registry->problems, slice_of(fault.text));
}

bool registries_next(const struct policy *policy, size_t *cursor, struct registry *registry)
{
    struct findings findings = {0};

    registries_free(registry);
    if (*cursor >= COUNT_OF(tools))
        return false;
    registry->name = tools[*cursor].name;
    registry->built_in = presets_find_built_in(slice_of(registry->name)).file != NULL;
    for (; *cursor < COUNT_OF(tools) && strcmp(tools[*cursor].name, registry->name) == 0; ++*cursor)
        consult(policy, &tools[*cursor], &findings, registry);
    if (findings.rules.count > 0)
        write_preset(&findings, registry);
    else if (registry->installed && !registry->built_in && registry->problems.count == 0)
        list_add(&registry->problems, slice_of("its tools named no http or https registry"));
    registry->preset.failed |= findings.rules.failed || findings.variables.failed;
    list_free(&findings.rules);
    list_free(&findings.variables);
    return true;
}

void registries_free(struct registry *registry)
{
    buffer_free(&registry->preset);
    list_free(&registry->files);
    list_free(&registry->problems);
    *registry = (struct registry){0};
}
