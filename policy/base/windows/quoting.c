#include "policy/base/windows/quoting.h"

/* cmd.exe gives a meaning to every other character, or may in some code page. */
static const char plain_in_batch[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                     "0123456789_-+.:/\\@";

static bool has_batch_extension(struct slice name)
{
    /* Windows drops these from the end of a name, so "a.bat. ." is a.bat. */
    while (name.length > 0 && strchr(". ", name.at[name.length - 1]) != NULL)
        name.length--;

    const struct slice extension = slice_skip(name, name.length > 4 ? name.length - 4 : 0);
    return slice_is_nocase(extension, ".bat") || slice_is_nocase(extension, ".cmd");
}

bool quoting_is_batch(const char *program)
{
    struct slice rest = slice_of(program), part;

    /* A colon may start the name of a stream, as in a.bat::$DATA. */
    while (slice_cut(&rest, ':', &part)) {
        if (has_batch_extension(part))
            return true;
    }
    return has_batch_extension(part);
}

static bool fits(const struct buffer *line, size_t most, struct fault *fault)
{
    size_t units = 0;

    if (line->failed)
        return fault_memory(fault);
    for (size_t i = 0; i < line->length; i++) {
        const unsigned char byte = (unsigned char)line->at[i];
        if ((byte & 0xc0) != 0x80)
            units += byte >= 0xf0 ? 2 : 1;
    }
    return units <= most ||
           fault_set(fault,
                     "the command line has %zu characters, and Windows takes at most %zu: pass "
                     "the arguments in a file",
                     units, most);
}

/* Backslashes are literal, unless a quote follows them: then each pair stands for one. */
static void add_argument(struct buffer *line, const char *word)
{
    if (word[0] != '\0' && word[strcspn(word, " \t\n\v\"")] == '\0') {
        buffer_add_text(line, word);
        return;
    }
    buffer_add_byte(line, '"');
    while (*word != '\0') {
        const struct slice slashes = {word, strspn(word, "\\")};

        word += slashes.length;
        buffer_add(line, slashes);
        if (*word == '"' || *word == '\0')
            buffer_add(line, slashes);
        if (*word == '"')
            buffer_add_byte(line, '\\');
        if (*word != '\0')
            buffer_add_byte(line, *word++);
    }
    buffer_add_byte(line, '"');
}

bool quoting_for_program(char *const *words, struct buffer *line, struct fault *fault)
{
    /* The first word has simpler rules: it ends at the next quote, and nothing escapes that. */
    if (strchr(words[0], '"') != NULL)
        return fault_set(fault, "a program's name cannot have a quote in it: %s", words[0]);
    if (words[0][0] != '\0' && words[0][strcspn(words[0], " \t")] == '\0')
        buffer_add_text(line, words[0]);
    else
        buffer_printf(line, "\"%s\"", words[0]);
    for (words++; *words != NULL; words++) {
        buffer_add_byte(line, ' ');
        add_argument(line, *words);
    }
    return fits(line, QUOTING_LINE_MAX, fault);
}

static bool needs_batch_quotes(const char *word)
{
    return word[0] == '\0' || word[strspn(word, plain_in_batch)] != '\0';
}

/* What in a word cannot reach a batch file unchanged, or NULL. */
static const char *batch_hazard(const char *word)
{
    for (const char *each = word; *each != '\0'; each++) {
        if ((unsigned char)*each < ' ')
            return "a control character";
    }
    if (strchr(word, '"') != NULL)
        return "a quote";
    if (strpbrk(word, "%!") != NULL)
        return "% or !, which expand variables";
    /* The script would pass it on to a program, for which it escapes the closing quote. */
    if (needs_batch_quotes(word) && slice_ends(slice_of(word), "\\"))
        return "a backslash at its end";
    return NULL;
}

bool quoting_for_batch(const char *script, char *const *arguments, struct buffer *line,
                       struct fault *fault)
{
    if (batch_hazard(script) != NULL)
        return fault_set(fault, "cannot run the batch file %s safely: its path has %s", script,
                         batch_hazard(script));
    /* /d skips the registry's AutoRun, and /s strips just the outer pair of quotes. */
    buffer_printf(line, "cmd.exe /d /e:on /v:off /s /c \"\"%s\"", script);
    for (size_t i = 0; arguments[i] != NULL; i++) {
        const char *hazard = batch_hazard(arguments[i]);

        if (hazard != NULL)
            return fault_set(fault,
                             "%s is a batch file, and cannot safely be given argument %zu, which "
                             "has %s: run the program that it starts instead",
                             script, i + 1, hazard);
        buffer_printf(line, needs_batch_quotes(arguments[i]) ? " \"%s\"" : " %s", arguments[i]);
    }
    buffer_add_byte(line, '"');
    return fits(line, QUOTING_BATCH_LINE_MAX, fault);
}
