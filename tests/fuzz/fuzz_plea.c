/* An escalation request from inside: whatever it holds, its question has no control character. */
#include <stdlib.h>

#include "launcher/approval/plea.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct question question;
    struct fault fault;
    struct plea plea;

    if (plea_parse(&plea, (struct slice){(const char *)data, size}, &fault) &&
        plea_question(&plea, "/bin/true", "/", &question)) {
        (void)plea_matches(&plea, "git push *");
        for (const char *each = question.text; *each != '\0'; each++)
            if ((unsigned char)*each < ' ' && *each != '\n')
                abort();
    }
    list_free(&plea.words);
    return 0;
}
