/* Copies bytes from one file to another, for clone_content. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Writes at the position of `to`. A file that has shrunk meanwhile ends early. Sets errno. */
bool content_copy_range(int from, int to, off_t start, off_t end);
