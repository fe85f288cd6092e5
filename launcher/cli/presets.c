#include <stdio.h>

#include "launcher/cli/options.h"
#include "policy/config/places.h"
#include "policy/presets/presets.h"

static bool find(struct policy *policy, const char *name, struct preset *preset,
                 struct fault *fault)
{
    const struct preset_query query = {.name = slice_of(name + (name[0] == '@')),
                                       .layer = LAYER_USER};

    return presets_find(policy, NULL, &query, preset, fault);
}

static bool show_one(struct policy *policy, const char *name, struct fault *fault)
{
    struct preset preset;

    return find(policy, name, &preset, fault) && printf("%.*s", SLICE_ARGS(preset.text)) >= 0;
}

/* A preset's first line, if it is a comment, says what it is for. */
static void add_summary(const struct policy *policy, const struct preset *preset,
                        struct buffer *out)
{
    struct slice rest = preset->text;
    struct slice line;

    (void)slice_cut(&rest, '\n', &line);
    line.length -= slice_ends(line, "\r");
    if (slice_starts(line, "#") || slice_starts(line, ";"))
        buffer_add_visible(out, slice_trim(slice_skip(line, 1)));
    if (preset->file[0] == '@')
        return;
    buffer_add_text(out, " (");
    places_add_shown(&policy->places, preset->file, out);
    buffer_add_byte(out, ')');
}

static bool list_all(struct policy *policy, struct fault *fault)
{
    AUTO_LIST struct list names = {0};
    struct preset preset;

    presets_list(&policy->places, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_BUFFER struct buffer summary = {0};
        if (!find(policy, names.at[i], &preset, fault))
            return false;
        add_summary(policy, &preset, &summary);
        printf("@%-12s  %s\n", names.at[i], buffer_text(&summary));
    }
    return !names.failed || fault_memory(fault);
}

static int presets_main(const struct arguments *arguments)
{
    struct fault fault = {"cannot print the preset"};

    if (arguments->operand_count > 1)
        return command_misused(arguments->command, "name one preset at most");

    AUTO_POLICY struct policy *policy = options_load_policy(arguments, LOAD_NO_LAYERS, &fault);
    if (policy != NULL &&
        (arguments->operand_count == 0 ? list_all(policy, &fault)
                                       : show_one(policy, arguments->operands[0], &fault)))
        return STATUS_OK;
    fault_say("%s", fault.text);
    return STATUS_USAGE;
}

const struct command cmd_presets = {
    .name = "presets",
    .operands = "[NAME]",
    .summary = "list the presets, or show one",
    .details = "A preset is an INI file that a rule names as @NAME. Your own go in\n"
               "~/.config/postern/presets/NAME.ini. postern init makes @npm, @apt and @conda.\n\n"
               "Examples:\n"
               "  postern presets\n"
               "  postern presets claude\n"
               "  postern allow @pypi\n",
    .shared_flags = FLAGS_FILES,
    .main = presets_main,
};
