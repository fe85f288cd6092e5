/* postern review: answers the requests that are waiting, or else walks through refused hosts. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "launcher/approval/review_socket.h"
#include "launcher/cli/recheck.h"
#include "launcher/supervisor/runs.h"
#include "logs/inside.h"
#include "logs/report/reader.h"
#include "logs/report/suggest.h"
#include "policy/base/storage.h"
#include "policy/config/edit.h"

enum {
    KEY_SKIP = 's',
    KEY_QUIT = 'q',
    KEY_DENY = 'd',
    KEY_HERE = 'h',
    ANSWER_SIZE = 128,
};

struct review {
    const struct arguments *arguments;
    struct list presets; /* those that have been asked about */
    const struct policy *policy;
    size_t asked;
    bool has_quit;
};

/* Takes a whole line, so that the end of a long one is not read as the next answer. */
static bool read_line(char line[ANSWER_SIZE])
{
    if (fgets(line, ANSWER_SIZE, stdin) == NULL)
        return false;
    for (int next = strchr(line, '\n') != NULL ? '\n' : 0; next != '\n' && next != EOF;)
        next = getchar();
    return true;
}

/* Returns one of `letters`, KEY_SKIP or KEY_QUIT. Enter alone skips, and the input's end quits. */
static char ask(struct review *review, const char *menu, const char *letters)
{
    char line[ANSWER_SIZE];

    review->asked++;
    /* What was typed before this question was shown is no answer to it. */
    if (isatty(STDIN_FILENO))
        (void)tcflush(STDIN_FILENO, TCIFLUSH);
    for (;;) {
        printf("\n%s[s] skip  [q] quit: ", menu);
        if (fflush(stdout) != 0 || !read_line(line))
            (void)slice_copy(slice_of("q"), line, sizeof(line));
        if (!isatty(STDIN_FILENO) || feof(stdin))
            printf("\n");

        const struct slice word = slice_trim((struct slice){line, strcspn(line, "\r\n")});
        const char letter = (char)(word.length > 0 ? tolower((unsigned char)word.at[0]) : KEY_SKIP);
        review->has_quit = letter == KEY_QUIT;
        if (review->has_quit || letter == KEY_SKIP ||
            (word.length == 1 && strchr(letters, letter) != NULL))
            return letter;
        printf("Type one of the letters in brackets.\n");
    }
}

static void answer_question(struct review *review, int folder, const char *run,
                            const struct question *question)
{
    static const enum choice order[] = {CHOICE_ONCE,   CHOICE_RUN, CHOICE_HERE,
                                        CHOICE_ALWAYS, CHOICE_NO,  CHOICE_NOT_THIS_RUN,
                                        CHOICE_NEVER};
    AUTO_BUFFER struct buffer menu = {0};
    char letters[CHOICE_COUNT + 1] = {0};
    enum choice choice;

    printf("\nRun %s asks:\n\n%s", run, question->text);
    if (question->is_escalation && !isatty(STDIN_FILENO)) {
        printf("\nSkipped: only a person can answer this, so it needs a terminal.\n");
        review->asked++;
        return;
    }
    /* A long command scrolls its own beginning away, and its end could pose as a short one. */
    if (question->is_escalation) {
        buffer_printf(&menu, "Approve all %zu characters above, from \"Run %s asks\" on?\n",
                      strlen(question->text), run);
        question_add_line(&menu, "program", question->subject);
    }
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        const enum choice each = order[i];
        if (question->offered[each]) {
            letters[strlen(letters)] = choice_letter(each);
            buffer_printf(&menu, "[%c] %s  ", choice_letter(each), choice_label(each));
        }
    }
    if (!question_choose(question, ask(review, buffer_text(&menu), letters), &choice))
        return;
    if (!review_socket_answer(folder, run, question->id, choice))
        printf("Your answer was not used: that request is no longer waiting, or its run is "
               "stopped.\n");
    else
        printf("Answered: %s%s.\n", choice_is_yes(choice) ? "yes, " : "", choice_label(choice));
}

static bool review_waiting(struct review *review, struct fault *fault)
{
    AUTO_CLOSE int folder = runs_open(review->policy->places.state_folder, fault);
    AUTO_LIST struct list runs = {0};
    struct question question;

    if (folder < 0 || !runs_list(folder, &runs, fault))
        return false;
    for (size_t i = 0; i < runs.count; i++)
        for (uint32_t last = 0;
             !review->has_quit && review_socket_next(folder, runs.at[i], last, &question);
             last = question.id)
            answer_question(review, folder, runs.at[i], &question);
    return true;
}

static bool write_rule(const struct review *review, const struct edit *edit, struct fault *fault)
{
    const struct places *places = &review->policy->places;
    bool changed;

    if (!edit_rule(review->policy, edit, &changed, fault))
        return false;
    printf("%s \"%s = %s\" ", changed ? "Wrote" : "Found", edit_key_name(edit->key), edit->rule);
    if (edit->command != NULL)
        printf("under [command %s] ", edit->command);
    printf("in %s\n", edit->here ? places->here_file : places->user_file_shown);
    return true;
}

static void describe_host(const struct summary_host *host, const struct list *rules)
{
    AUTO_BUFFER struct buffer lines = {0};
    struct record latest;

    summary_record(&host->causes[0], &latest);
    question_add_line(&lines, "host", host->name);
    buffer_printf(&lines, "  %-11s%" PRIu64 "\n", "requests", host->count);
    question_add_line(&lines, "client", latest.client);
    question_add_line(&lines, "program", latest.program);
    question_add_line(&lines, "command", latest.command);
    question_add_line(&lines, "workspace", latest.workspace);
    for (size_t i = 0; i < rules->count; i++)
        question_add_line(&lines, "needs", rules->at[i]);
    if (suggest_looks_encoded(host->name))
        question_add_line(&lines, "warning", "the name looks like encoded data");
    printf("\n%s", buffer_text(&lines));
}

static bool review_host(struct review *review, const struct summary_host *host, struct fault *fault)
{
    const bool has_workspace = review->policy->places.here_file != NULL;
    AUTO_LIST struct list rules = {0};
    const char *preset = suggest_preset(host);

    if (suggest_needs_option(host))
        return true;
    if (preset != NULL && !list_has(&review->presets, preset)) {
        list_add(&review->presets, slice_of(preset));
        list_add(&rules, slice_of(preset));
    }
    suggest_rules(host, "", &rules);
    if (rules.count == 0)
        return !rules.failed || fault_memory(fault);
    describe_host(host, &rules);

    const char key = has_workspace
                         ? ask(review, "[a] allow  [h] allow in this workspace  [d] deny  ", "ahd")
                         : ask(review, "[a] allow  [d] deny  ", "ad");
    if (key == KEY_SKIP || key == KEY_QUIT)
        return true;
    for (size_t i = 0; i < rules.count; i++) {
        const struct edit edit = {.key = key == KEY_DENY ? EDIT_DENY : EDIT_ALLOW,
                                  .command = rules.at[i][0] == '@' ? rules.at[i] + 1 : NULL,
                                  .here = key == KEY_HERE,
                                  .rule = rules.at[i]};
        if (!write_rule(review, &edit, fault))
            return false;
    }
    return true;
}

static bool review_refused(struct review *review, struct fault *fault)
{
    const struct filter filter = {.hidden_events = 1U << EVENT_ALLOWED | 1U << EVENT_OPENED |
                                                   1U << EVENT_FAILED};
    AUTO_SUMMARY struct summary *summary = summary_new();

    if (summary == NULL)
        return fault_memory(fault);

    AUTO_READER struct reader *reader = reader_open(review->policy->log.file, fault);
    if (reader == NULL || !reader_summarize(reader, &filter, summary, fault))
        return false;
    recheck_summary(review->arguments, review->policy, summary);
    for (size_t i = 0; i < summary->host_count && !review->has_quit; i++)
        if (!review_host(review, summary->hosts[i], fault))
            return false;
    return true;
}

static int review_main(const struct arguments *arguments)
{
    struct fault fault;

    if (inside_sandbox())
        return command_misused(arguments->command, "review is for the user, outside the sandbox");

    AUTO_POLICY struct policy *policy = options_load_policy(arguments, 0, &fault);
    struct review review = {.arguments = arguments, .policy = policy};
    const bool reviewed = policy != NULL && review_waiting(&review, &fault) &&
                          (review.asked > 0 || review_refused(&review, &fault));

    list_free(&review.presets);
    if (!reviewed) {
        fault_say("%s", fault.text);
        return policy == NULL ? STATUS_USAGE : STATUS_FAILED;
    }
    if (review.asked == 0)
        printf("Nothing is waiting, and no refused host is left to decide on.\n");
    return STATUS_OK;
}

const struct command cmd_review = {
    .name = "review",
    .summary = "answer waiting requests, or decide on refused hosts",
    .details = "Shows each request that is waiting under --ask or \"postern escalate\", in any of\n"
               "your runs. With none waiting, it walks through the hosts that were refused or\n"
               "learned, newest first, and writes the rules that you choose.\n\n"
               "Example:\n"
               "  postern run --ask -- claude    # in one terminal\n"
               "  postern review                 # in another\n",
    .shared_flags = FLAGS_FILES | FLAGS_LOG,
    .main = review_main,
};
