/* An escalation request from inside: whatever it holds, its question has no control character. */
#include <stdlib.h>

#include "launcher/approval/escalation_request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct question question;
    struct fault fault;
    struct escalation_request request;

    if (escalation_request_parse(&request, (struct slice){(const char *)data, size}, &fault) &&
        escalation_request_question(&request, "/bin/true", "/", &question)) {
        (void)escalation_request_matches(&request, "git push *");
        for (const char *each = question.text; *each != '\0'; each++)
            if ((unsigned char)*each < ' ' && *each != '\n')
                abort();
    }
    list_free(&request.words);
    return 0;
}
