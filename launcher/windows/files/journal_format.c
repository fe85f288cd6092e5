#include "launcher/windows/files/journal_format.h"

/* A record is the letter of a step's mark, its path and a NUL. */
static const char letters[MARK_KINDS] = {
    [MARK_NONE] = 'n', [MARK_READ] = 'r', [MARK_WRITE] = 'w', [MARK_PROTECT] = 'p',
    [MARK_HIDE] = 'h', [MARK_PASS] = 'a', [MARK_PIN] = 'i',
};

void journal_format_add(struct buffer *journal, const struct plan *plan)
{
    for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
        buffer_add_byte(journal, letters[step->mark]);
        buffer_add_text(journal, step->path);
        buffer_add_byte(journal, '\0');
    }
}

bool journal_format_parse(struct slice journal, struct plan *plan)
{
    for (struct slice record; slice_cut(&journal, '\0', &record);) {
        /* After a power cut, the end of a file can read as zeros. */
        if (record.length == 0)
            continue;

        const char *letter = memchr(letters, record.at[0], sizeof(letters));
        if (letter == NULL || record.length < 2 || record.length > PATH_MAX)
            return false;
        plan_add(plan, record.at + 1, (enum mark)(letter - letters), false);
    }
    plan_sort(plan);
    return !plan->failed;
}
