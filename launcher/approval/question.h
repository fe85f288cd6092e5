/* Something that only a person may decide, and the answers that they can give. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/net/target.h"

enum {
    QUESTION_TEXT_SIZE = 32768
};

/* Zero refuses. */
enum choice {
    CHOICE_NO,
    CHOICE_ONCE,
    CHOICE_RUN,
    CHOICE_HERE,
    CHOICE_ALWAYS,
    CHOICE_NOT_THIS_RUN,
    CHOICE_NEVER,
    CHOICE_COUNT
};

/* Plain data, since it travels to `postern review`. */
struct question {
    uint32_t id;
    bool is_escalation;
    bool offered[CHOICE_COUNT];
    char subject[TARGET_TEXT_SIZE]; /* the host or program, as one short word */
    char text[QUESTION_TEXT_SIZE];  /* lines in which control characters are already visible */
};

bool choice_is_yes(enum choice choice);
char choice_letter(enum choice choice);
const char *choice_label(enum choice choice);

/* False for a letter that the question does not offer. */
bool question_choose(const struct question *question, char letter, enum choice *choice);

/* Appends one labelled line of a question's text, unless the value is NULL or empty. */
void question_add_line(struct buffer *lines, const char *label, const char *value);

/* False if the lines cannot be shown whole. */
bool question_set_text(struct question *question, const struct buffer *lines);
