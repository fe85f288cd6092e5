#include "launcher/approval/question.h"

#include <ctype.h>

static const struct {
    char letter;
    const char *label;
} choices[CHOICE_COUNT] = {
    [CHOICE_NO] = {'n', "no"},
    [CHOICE_ONCE] = {'o', "once"},
    [CHOICE_RUN] = {'r', "for this run"},
    [CHOICE_HERE] = {'h', "always in this workspace"},
    [CHOICE_ALWAYS] = {'a', "always"},
    [CHOICE_NOT_THIS_RUN] = {'x', "not this run"},
    [CHOICE_NEVER] = {'d', "never"},
};

bool choice_is_yes(enum choice choice)
{
    return choice >= CHOICE_ONCE && choice <= CHOICE_ALWAYS;
}

char choice_letter(enum choice choice)
{
    return choices[choice].letter;
}

const char *choice_label(enum choice choice)
{
    return choices[choice].label;
}

bool question_choose(const struct question *question, char letter, enum choice *choice)
{
    for (enum choice each = CHOICE_NO; each < CHOICE_COUNT; each++) {
        if (question->offered[each] && choices[each].letter == tolower((unsigned char)letter)) {
            *choice = each;
            return true;
        }
    }
    return false;
}

void question_add_line(struct buffer *lines, const char *label, const char *value)
{
    if (value == NULL || value[0] == '\0')
        return;
    buffer_printf(lines, "  %-11s", label);
    buffer_add_visible(lines, slice_of(value));
    buffer_add_byte(lines, '\n');
}

bool question_set_text(struct question *question, const struct buffer *lines)
{
    return !lines->failed &&
           slice_copy(buffer_slice(lines), question->text, sizeof(question->text));
}
