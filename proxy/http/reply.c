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

bool reply_is_for_grpc(struct slice content_type)
{
    return slice_is(content_type, "application/grpc") ||
           slice_starts(content_type, "application/grpc+") ||
           slice_starts(content_type, "application/grpc;");
}

void reply_format_grpc(uint16_t status, struct slice phrase, struct buffer *out)
{
    enum {
        PERMISSION_DENIED = 7,
        INTERNAL = 13,
        UNAVAILABLE = 14
    };
    const int of_client = status == 403 ? PERMISSION_DENIED : INTERNAL;

    buffer_printf(out,
                  "HTTP/1.1 200 OK\r\nContent-Type: application/grpc\r\n"
                  "grpc-status: %d\r\ngrpc-message: ",
                  status >= 500 ? UNAVAILABLE : of_client);
    for (size_t i = 0; i < phrase.length; i++) {
        buffer_add_byte(out, phrase.at[i]);
        if (phrase.at[i] == '%')
            buffer_add_text(out, "25");
    }
    buffer_add_text(out, "\r\n\r\n");
}
