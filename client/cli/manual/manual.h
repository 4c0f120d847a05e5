/* Files that are made from inferctl's tables at build time. These suit write_file(). */
#pragma once

#include <stdio.h>

/* For a struct command, or with NULL for inferctl as a whole. */
void write_man_page(FILE *stream, const void *command);

void write_completion(FILE *stream, const void *unused);
