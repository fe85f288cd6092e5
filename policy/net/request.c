/* Judges one HTTP request by the [inspect] sections that name its host. */
#include <string.h>
#include <strings.h>

#include "policy/net/path.h"
#include "policy/net/table.h"

struct trial {
    const struct rules *rules;
    const struct target *target;
    struct slice method;
    unsigned habits;     /* of the reading in `path` */
    unsigned all_habits; /* that any of the host's patterns is sensitive to */
    struct buffer path, pattern;
    bool has_rules;
    enum author author;
    const struct rule *found;
    bool has_allows[AUTHOR_KINDS];
};

/* A request rule's text is "METHOD PATTERN". */
static struct slice pattern_of(const struct trial *trial, const struct rule *rule,
                               struct slice *method)
{
    struct slice text = slice_of(table_text(trial->rules, rule->text));

    (void)slice_cut(&text, ' ', method);
    return text;
}

static void survey(void *context, const struct rule *rule)
{
    struct trial *trial = context;
    struct slice method;

    if (!table_covers_port(rule, trial->target->port))
        return;
    trial->has_rules = true;
    trial->has_allows[rule->author] |= rule->role == ROLE_REQUEST_ALLOW;
    trial->all_habits |= path_habits(pattern_of(trial, rule, &method));
}

/* Many servers ignore case, so a denial does too. */
static void try_rule(void *context, const struct rule *rule)
{
    struct trial *trial = context;
    const bool denies = rule->role == ROLE_REQUEST_DENY;
    struct slice method;
    const struct slice pattern = pattern_of(trial, rule, &method);
    const bool same_method = method.length == trial->method.length &&
                             (denies ? strncasecmp(method.at, trial->method.at, method.length)
                                     : strncmp(method.at, trial->method.at, method.length)) == 0;

    if (!table_covers_port(rule, trial->target->port) ||
        (!denies && rule->author != trial->author) || !(same_method || slice_is(method, "*")))
        return;
    if (path_read(pattern, trial->habits, &trial->pattern)
            ? path_matches(buffer_slice(&trial->pattern), buffer_slice(&trial->path), denies)
            : denies)
        table_keep_first(&trial->found, rule);
}

static void note_section(void *context, const struct rule *rule)
{
    struct trial *trial = context;

    if (table_covers_port(rule, trial->target->port) &&
        (trial->author == AUTHOR_KINDS || rule->author == trial->author))
        table_keep_first(&trial->found, rule);
}

static const struct rule *run_search(struct trial *trial, enum role role,
                                     void (*visit)(void *, const struct rule *))
{
    const struct search search = {.role = role, .visit = visit, .context = trial};

    trial->found = NULL;
    table_search(trial->rules, &search, trial->target);
    return trial->found;
}

/* Names a section of that author, or with AUTHOR_KINDS of anyone's. */
static struct verdict refuse_by_section(struct trial *trial, enum author author)
{
    trial->author = author;
    return table_verdict(trial->rules, run_search(trial, ROLE_INSPECT, note_section),
                         OUTCOME_REFUSE, REASON_REQUEST);
}

static struct verdict refuse_unclear(struct trial *trial)
{
    struct verdict verdict = refuse_by_section(trial, AUTHOR_KINDS);

    verdict.unclear_path = true;
    return verdict;
}

static struct verdict judge_reading(struct trial *trial, struct slice path)
{
    const struct rule *rule;

    if (!path_read(path, trial->habits, &trial->path))
        return refuse_unclear(trial);
    rule = run_search(trial, ROLE_REQUEST_DENY, try_rule);
    if (rule != NULL)
        return table_verdict(trial->rules, rule, OUTCOME_REFUSE, REASON_REQUEST);
    for (enum author author = 0; author < AUTHOR_KINDS; author++) {
        if (!trial->has_allows[author])
            continue;
        trial->author = author;
        rule = run_search(trial, ROLE_REQUEST_ALLOW, try_rule);
        if (rule == NULL)
            return refuse_by_section(trial, author);
    }
    return table_verdict(trial->rules, rule, OUTCOME_ALLOW, REASON_REQUEST);
}

/* Blanks in Latin-1, which Python's and Node's parsers trim from a request's target. */
static bool ends_in_blank(struct slice path)
{
    return slice_ends(path, "\x85") || slice_ends(path, "\xa0");
}

struct verdict rules_judge_request(const struct rules *rules, const struct target *target,
                                   struct slice method, struct slice path)
{
    struct trial trial = {.rules = rules, .target = target, .method = method};
    struct verdict verdict = {.outcome = OUTCOME_ALLOW};
    struct slice query = path;

    (void)run_search(&trial, ROLE_REQUEST_ALLOW, survey);
    (void)run_search(&trial, ROLE_REQUEST_DENY, survey);
    if (!trial.has_rules)
        return verdict;

    (void)slice_cut(&query, '?', &path);
    if (path.length == 0)
        path = slice_of("/");
    /* No client sends a fragment, and servers differ on whether it is part of the path. */
    if (slice_has(path, '#') || ends_in_blank(path))
        return refuse_unclear(&trial);

    trial.all_habits |= path_habits(path);
    for (; trial.habits < PATH_READINGS && verdict.outcome == OUTCOME_ALLOW; trial.habits++)
        if ((trial.habits & ~trial.all_habits) == 0)
            verdict = judge_reading(&trial, path);
    buffer_free(&trial.path);
    buffer_free(&trial.pattern);
    return verdict;
}
