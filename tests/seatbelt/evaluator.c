#include "tests/seatbelt/evaluator.h"

#include <regex.h>
#include <stdlib.h>
#include <strings.h>

#include "policy/files/known.h"

/* A word, a string or a list. A (param ...) is replaced by its string as it is read. */
struct node {
    enum {
        NODE_WORD,
        NODE_STRING,
        NODE_LIST,
    } kind;
    char *text;
    struct node *first, *next;
};

struct evaluator {
    struct node top;
};

struct reader {
    const char *at;
    char *const *parameters;
    struct fault *fault;
};

/* NOLINTBEGIN(misc-no-recursion): lists nest, and only as deep as the generator writes them. */

static void free_nodes(struct node *node)
{
    for (struct node *next; node != NULL; node = next) {
        next = node->next;
        free_nodes(node->first);
        free(node->text);
        free(node);
    }
}

static bool is_word(const struct node *node, const char *word)
{
    return node != NULL && node->kind == NODE_WORD && strcmp(node->text, word) == 0;
}

static void skip_blanks(struct reader *reader)
{
    while (*(reader->at += strspn(reader->at, " \n")) == ';')
        reader->at += strcspn(reader->at, "\n");
}

static bool replace_parameter(struct reader *reader, struct node *node)
{
    const struct node *name = node->first->next;

    for (char *const *each = reader->parameters; name != NULL && *each != NULL; each += 2) {
        if (name->kind != NODE_STRING || strcmp(*each, name->text) != 0)
            continue;
        free_nodes(node->first);
        *node = (struct node){.kind = NODE_STRING, .text = strdup(each[1])};
        return node->text != NULL || fault_memory(reader->fault);
    }
    return fault_set(reader->fault, "a parameter has no value");
}

static bool read_items(struct reader *reader, struct node *list, char end);

static bool read_node(struct reader *reader, struct node *node)
{
    if (*reader->at == '(') {
        reader->at++;
        node->kind = NODE_LIST;
        if (!read_items(reader, node, ')'))
            return false;
        reader->at++;
        return !is_word(node->first, "param") || replace_parameter(reader, node);
    }
    reader->at += strncmp(reader->at, "#\"", 2) == 0;
    node->kind = *reader->at == '"' ? NODE_STRING : NODE_WORD;
    reader->at += node->kind == NODE_STRING;

    const size_t length = strcspn(reader->at, node->kind == NODE_STRING ? "\"\\" : " \n()\";");
    if (node->kind == NODE_STRING ? reader->at[length] != '"' : length == 0)
        return fault_set(reader->fault, "cannot read on from: %.20s", reader->at);
    node->text = strndup(reader->at, length);
    reader->at += length + (node->kind == NODE_STRING);
    return node->text != NULL || fault_memory(reader->fault);
}

static bool read_items(struct reader *reader, struct node *list, char end)
{
    struct node **last = &list->first;

    for (skip_blanks(reader); *reader->at != end; skip_blanks(reader)) {
        *last = calloc(1, sizeof(**last));
        if (*last == NULL)
            return fault_memory(reader->fault);
        if (!read_node(reader, *last))
            return false;
        last = &(*last)->next;
    }
    return true;
}

static bool check_filter(const struct node *filter, struct fault *fault)
{
    const struct node *head = filter->first;

    if (head == NULL || head->kind != NODE_WORD || head->next == NULL)
        return fault_set(fault, "a filter needs a name and a value");
    if (!known_has(names_of_filters, head->text))
        return fault_set(fault, "unknown filter %s", head->text);
    /* macOS refuses both. */
    if ((is_word(head, "subpath") || is_word(head, "literal")) &&
        (head->next->kind != NODE_STRING || head->next->text[0] != '/' ||
         (head->next->text[1] != '\0' && slice_ends(slice_of(head->next->text), "/"))))
        return fault_set(fault, "a path must be absolute, with no slash at its end");
    for (const struct node *each = head->next; each != NULL; each = each->next)
        if (each->kind == NODE_LIST && !check_filter(each, fault))
            return false;
    return true;
}

static bool check_rule(const struct node *rule, struct fault *fault)
{
    if (!is_word(rule->first, "allow") && !is_word(rule->first, "deny"))
        return fault_set(fault, "a rule must allow or deny");

    const struct node *each = rule->first->next;
    if (each == NULL || each->kind != NODE_WORD)
        return fault_set(fault, "a rule needs an operation");
    for (; each != NULL && each->kind == NODE_WORD; each = each->next)
        if (!known_has(names_of_operations, each->text))
            return fault_set(fault, "unknown operation %s", each->text);
    for (; each != NULL; each = each->next)
        if (!check_filter(each, fault))
            return false;
    return true;
}

struct evaluator *evaluator_new(const char *text, char *const *parameters, struct fault *fault)
{
    struct evaluator *evaluator = calloc(1, sizeof(*evaluator));
    struct reader reader = {text, parameters, fault};
    bool is_sound =
        (evaluator != NULL || fault_memory(fault)) && read_items(&reader, &evaluator->top, '\0') &&
        ((evaluator->top.first != NULL && is_word(evaluator->top.first->first, "version")) ||
         fault_set(fault, "a profile starts with its version"));

    for (const struct node *rule = is_sound ? evaluator->top.first->next : NULL;
         is_sound && rule != NULL; rule = rule->next)
        is_sound = check_rule(rule, fault);
    if (is_sound)
        return evaluator;
    evaluator_free(evaluator);
    return NULL;
}

void evaluator_free(struct evaluator *evaluator)
{
    if (evaluator != NULL)
        free_nodes(evaluator->top.first);
    free(evaluator);
}

static bool matches_path(const char *path, bool and_beneath, const struct question *question)
{
    const size_t length = strlen(path);

    if (question->path == NULL ||
        (question->ignores_case ? strncasecmp : strncmp)(question->path, path, length) != 0)
        return false;
    return question->path[length] == '\0' ||
           (and_beneath && (question->path[length] == '/' || length == 1));
}

static bool matches_regex(const char *pattern, const char *path)
{
    regex_t compiled;

    /* Compiling is slow, and most paths already differ from a pattern's plain start. */
    if (path == NULL ||
        (pattern[0] == '^' && strncmp(path, pattern + 1, strspn(pattern + 1, "/dev")) != 0))
        return false;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        abort();

    const bool matches = regexec(&compiled, path, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

static bool matches(const struct node *filter, const struct question *question);

/* A socket that connects has a local end too, on this machine and with some port. */
static bool matches_end(const struct node *side, const struct question *question)
{
    const struct node *kind = side->next, *where = kind->next;
    const bool connects = strcmp(question->operation, "network-outbound") == 0;
    const bool is_asked_end = is_word(side, "remote") == connects;

    if (is_word(kind, "unix-socket"))
        return is_asked_end && (where == NULL || matches(where, question));
    if (question->protocol == NULL || !(is_word(kind, "ip") || is_word(kind, question->protocol)))
        return false;

    const char *port = where != NULL ? strchr(where->text, ':') + 1 : "*";
    if (!is_asked_end)
        return connects && *port == '*';
    return (where == NULL || where->text[0] == '*' || !question->is_elsewhere) &&
           (*port == '*' || strtol(port, NULL, 10) == question->port);
}

static bool matches(const struct node *filter, const struct question *question)
{
    const struct node *head = filter->first, *value = head->next;

    if (is_word(head, "require-all")) {
        while (value != NULL && matches(value, question))
            value = value->next;
        return value == NULL;
    }
    if (is_word(head, "subpath") || is_word(head, "literal"))
        return matches_path(value->text, is_word(head, "subpath"), question);
    if (is_word(head, "regex"))
        return matches_regex(value->text, question->path);
    if (is_word(head, "local") || is_word(head, "remote"))
        return matches_end(head, question);
    if (is_word(head, "target"))
        return is_word(value, "same-sandbox") && question->is_same_sandbox;
    if (is_word(head, "extension"))
        return question->is_own_terminal;
    /* Questions are about global names, which are of another kind. */
    if (question->name == NULL || is_word(head, "xpc-service-name-prefix"))
        return false;
    if (slice_ends(slice_of(head->text), "-prefix"))
        return slice_starts(slice_of(question->name), value->text);
    while (value != NULL && strcmp(value->text, question->name) != 0)
        value = value->next;
    return value != NULL;
}

/* NOLINTEND(misc-no-recursion) */

enum naming {
    NAMES_NOTHING = 0,
    NAMES_FAMILY = 1 << 0,
    NAMES_ITSELF = 1 << 1,
};

static unsigned naming_of(const struct node *word, const char *operation)
{
    const size_t length = strlen(word->text);

    if (strcmp(word->text, operation) == 0)
        return NAMES_ITSELF;
    return word->text[length - 1] == '*' && strncmp(word->text, operation, length - 1) == 0
               ? NAMES_FAMILY
               : NAMES_NOTHING;
}

/* Of the rules that name the operation in one of these ways, the one that decides; or NULL. */
static const struct node *decide(const struct evaluator *evaluator, const struct question *question,
                                 unsigned namings)
{
    const struct node *filtered = NULL, *unfiltered = NULL;

    for (const struct node *rule = evaluator->top.first->next; rule != NULL; rule = rule->next) {
        const struct node *each = rule->first->next;
        unsigned naming = NAMES_NOTHING;

        for (; each != NULL && each->kind == NODE_WORD; each = each->next)
            naming |= naming_of(each, question->operation);
        if ((naming & namings) == 0)
            continue;
        if (each == NULL)
            unfiltered = rule;
        while (each != NULL && !matches(each, question))
            each = each->next;
        if (each != NULL)
            filtered = rule;
    }
    return filtered != NULL ? filtered : unfiltered;
}

/* "default" is reported not to cover these. */
static bool allows_by_default(const struct evaluator *evaluator, const char *operation)
{
    static const char *const left_open[] = {
        "process-info-pidinfo", "file-map-executable", "file-link", "file-clone",
        "file-test-existence",  "system-fcntl",        NULL};
    const struct node *rule =
        decide(evaluator, &(struct question){.operation = "default"}, NAMES_ITSELF);

    return known_has(left_open, operation) || rule == NULL || is_word(rule->first, "allow");
}

static bool allows(const struct evaluator *evaluator, const struct node *rule,
                   const char *operation)
{
    return rule != NULL ? is_word(rule->first, "allow") : allows_by_default(evaluator, operation);
}

enum answer evaluator_ask(const struct evaluator *evaluator, struct question question)
{
    const struct node *last = decide(evaluator, &question, NAMES_ITSELF | NAMES_FAMILY);
    const struct node *narrowest = decide(evaluator, &question, NAMES_ITSELF);
    const bool is_allowed = allows(evaluator, last, question.operation);

    if (narrowest != NULL && allows(evaluator, narrowest, question.operation) != is_allowed)
        return ANSWER_UNCLEAR;
    return is_allowed ? ANSWER_ALLOW : ANSWER_DENY;
}
