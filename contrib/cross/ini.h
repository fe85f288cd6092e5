/*
 * For cross builds, in place of inih: the one call that policy/config/ini.c makes. That file does
 * the parsing, and passes on only lines of the forms "[section]" and "key=".
 */
#pragma once

typedef char *(*ini_reader)(char *line, int size, void *stream);
typedef int (*ini_handler)(void *user, const char *section, const char *name, const char *value);

/* Returns 0, or the number of the first line that was malformed or that `handler` refused. */
int ini_parse_stream(ini_reader reader, void *stream, ini_handler handler, void *user);
