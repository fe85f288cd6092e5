#include "policy/agents/agent.h"

#include <limits.h>
#include <stdlib.h>

#include "policy/agents/document.h"
#include "policy/base/path.h"
#include "policy/config/ini.h"

bool agent_split_name(struct slice text, struct agent_name *name)
{
    char file[NAME_MAX + 1];
    struct slice part;

    const bool has_member = slice_cut(&text, ':', &name->file);
    struct slice rest = slice_skip(name->file, slice_starts(name->file, "~/") ? 2 : 0);
    name->member = text;
    if (!slice_copy(name->file, file, sizeof(file)) ||
        (has_member && (text.length == 0 || !document_is_named(file))))
        return false;
    for (bool goes_on = true; goes_on;) {
        goes_on = slice_cut(&rest, '/', &part);
        if (part.length == 0 || slice_is(part, ".") || slice_is(part, "..") || slice_is(part, "~"))
            return false;
    }
    return true;
}

bool agent_split_setting(struct slice line, struct agent_setting *setting)
{
    struct slice word;
    json_error_t error;

    *setting = (struct agent_setting){0};
    if (!ini_next_item(&line, false, &word) || !agent_split_name(word, &setting->name) ||
        setting->name.member.length == 0)
        return false;
    setting->value =
        json_loadb(line.at, line.length, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);
    if (setting->value == NULL)
        return false;
    setting->unless = slice_skip(line, (size_t)error.position);
    if (!ini_next_item(&setting->unless, false, &word) || slice_is(word, "unless"))
        return true;
    json_decref(setting->value);
    setting->value = NULL;
    return false;
}

void agent_split_variable(const struct agent *agent, struct slice *name, struct slice *folder)
{
    *folder = slice_of(agent->variable != NULL ? agent->variable : "");
    (void)slice_cut(folder, '/', name);
}

const char *agent_moved_folder(const struct agent *agent)
{
    char text[NAME_MAX + 1];
    struct slice name, folder;

    agent_split_variable(agent, &name, &folder);
    const char *value = slice_copy(name, text, sizeof(text)) ? getenv(text) : NULL;
    return value != NULL && path_is_absolute(value) ? value : NULL;
}
