#include "proxy/http/reply.h"

#include <string.h>

void reply_format(struct reply reply, const char *text, struct buffer *out)
{
    buffer_printf(out, "HTTP/1.1 %u postern %s\r\nProxy-Status: postern; error=%s; details=\"",
                  reply.status, text, reply.error);
    for (const char *each = text; *each != '\0'; each++) {
        if (*each == '"' || *each == '\\')
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, *each);
    }
    buffer_printf(out,
                  "\"\r\n%s"
                  "Content-Type: text/plain\r\n"
                  "Content-Length: %zu\r\n"
                  "Cache-Control: no-store\r\n"
                  "Connection: close\r\n\r\n",
                  reply.fields != NULL ? reply.fields : "", strlen("postern \n") + strlen(text));
    if (!reply.without_body)
        buffer_printf(out, "postern %s\n", text);
}
