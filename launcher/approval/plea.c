#include "launcher/approval/plea.h"

#include <string.h>

void plea_format(const char *reason, char *const *words, struct buffer *out)
{
    buffer_add(out, (struct slice){reason, strlen(reason) + 1});
    for (; *words != NULL; words++)
        buffer_add(out, (struct slice){*words, strlen(*words) + 1});
}

bool plea_parse(struct plea *plea, struct slice bytes, struct fault *fault)
{
    struct slice word;

    *plea = (struct plea){0};
    if (bytes.length == 0 || bytes.at[bytes.length - 1] != '\0')
        return fault_set(fault, "the request is malformed");
    (void)slice_cut(&bytes, '\0', &word);
    if (!slice_copy(word, plea->reason, sizeof(plea->reason)))
        return fault_set(fault, "the reason is longer than %d bytes", PLEA_REASON_MAX);
    while (slice_cut(&bytes, '\0', &word)) {
        if (plea->words.count == PLEA_WORDS_MAX)
            return fault_set(fault, "the command has more than %d words", PLEA_WORDS_MAX);
        list_add(&plea->words, word);
    }
    if (plea->words.failed)
        return fault_memory(fault);
    if (plea->words.count == 0 || plea->words.at[0][0] == '\0')
        return fault_set(fault, "no command was given");
    if (plea->words.at[0][0] != '/' && strchr(plea->words.at[0], '/') != NULL)
        return fault_set(fault, "a relative path names a program that the sandbox could have "
                                "written; give a bare name or an absolute path");
    /* A folder that ".." leaves could become a link between the check and the answer. */
    if (strstr(plea->words.at[0], "/../") != NULL)
        return fault_set(fault, "give the program's path without \"..\"");
    return true;
}

bool plea_matches(const struct plea *plea, const char *pattern)
{
    AUTO_LIST struct list wanted = {0};

    if (!policy_split_words(pattern, &wanted) || wanted.failed || wanted.count == 0)
        return false;

    /* A star alone names no program, and so covers nothing. */
    const bool is_open = wanted.count > 1 && strcmp(wanted.at[wanted.count - 1], "*") == 0;
    const size_t fixed = wanted.count - is_open;
    if (plea->words.count < fixed || (plea->words.count > fixed && !is_open))
        return false;
    for (size_t i = 0; i < plea->words.count; i++)
        if (i < fixed ? strcmp(plea->words.at[i], wanted.at[i]) != 0 : plea->words.at[i][0] == '-')
            return false;
    return true;
}

const struct item *plea_pregrant(const struct plea *plea, const struct policy *policy)
{
    for (size_t i = 0; i < policy->approval.pregrants.count; i++) {
        const struct item *item = &policy->approval.pregrants.at[i];
        const enum layer layer = item->origin.layer;

        if ((layer == LAYER_SYSTEM || layer == LAYER_USER || layer == LAYER_HERE) &&
            plea_matches(plea, item->text))
            return item;
    }
    return NULL;
}

/*
 * Shows a word so that it has one reading. Runs of spaces are spelt out, since they could push text
 * onto what looks like a line of its own. Beyond ASCII there are more blanks, twins of the
 * quotation mark and letters that reorder a line, so only prose may have it.
 */
static void add_word(struct buffer *lines, const char *word, bool is_prose)
{
    AUTO_BUFFER struct buffer quoted = {0};

    buffer_add_shell_word(&quoted, word);
    lines->failed |= quoted.failed;
    if (quoted.length == strlen(word)) {
        buffer_add_text(lines, word);
        return;
    }
    buffer_truncate(&quoted, 0);
    for (const char *each = word; *each != '\0'; each++) {
        if (*each == '\\' || *each == '"')
            buffer_add_byte(&quoted, '\\');
        if ((*each == ' ' && each > word && each[-1] == ' ') ||
            (!is_prose && (uint8_t)*each >= 0x80))
            buffer_printf(&quoted, "\\x%02x", (uint8_t)*each);
        else
            buffer_add_byte(&quoted, *each);
    }
    buffer_add_byte(lines, '"');
    buffer_add_visible(lines, buffer_slice(&quoted));
    buffer_add_byte(lines, '"');
    lines->failed |= quoted.failed;
}

bool plea_question(const struct plea *plea, const char *program, const char *folder,
                   struct question *question)
{
    AUTO_BUFFER struct buffer lines = {0};

    *question = (struct question){.is_escalation = true,
                                  .offered = {[CHOICE_NO] = true, [CHOICE_ONCE] = true}};
    (void)slice_copy(slice_of(program), question->subject, sizeof(question->subject));
    buffer_add_text(&lines, "Run this command OUTSIDE the sandbox, with all of your rights?\n\n");
    question_add_line(&lines, "program", program);
    question_add_line(&lines, "folder", folder);
    question_add_line(&lines, "input", "whatever the sandbox sends");
    buffer_add_text(&lines, "  command   ");
    for (size_t i = 0; i < plea->words.count; i++) {
        buffer_add_byte(&lines, ' ');
        add_word(&lines, plea->words.at[i], false);
    }
    if (plea->reason[0] != '\0') {
        buffer_add_text(&lines, "\n\nThe sandbox gives this reason: ");
        add_word(&lines, plea->reason, true);
    }
    buffer_add_byte(&lines, '\n');
    return question_set_text(question, &lines);
}
