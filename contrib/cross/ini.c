#include "ini.h"

#include <string.h>

enum {
    LINE_SIZE = 200
};

int ini_parse_stream(ini_reader reader, void *stream, ini_handler handler, void *user)
{
    char section[LINE_SIZE] = "";
    char line[LINE_SIZE];

    for (int number = 1; reader(line, sizeof(line), stream) != NULL; number++) {
        char *end = strchr(line, line[0] == '[' ? ']' : '=');
        if (end == NULL)
            return number;
        *end = '\0';
        if (line[0] == '[')
            memcpy(section, line + 1, (size_t)(end - line));
        else if (handler(user, section, line, end + 1) == 0)
            return number;
    }
    return 0;
}
