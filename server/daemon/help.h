/* The settings, written out for people. */
#pragma once

#include <stdio.h>

#include "daemon/setting_table.h"

void help_print(FILE *out);

/* In the form of a config file. */
void help_print_settings(FILE *out, const struct settings *settings);

/* A row's help, with whether it is repeatable and what its default is. */
struct text help_of(const struct setting *row, const struct settings *defaults);

/* Breaks `words` into lines that fit a terminal, each after `indent`. */
void help_print_wrapped(FILE *out, const char *indent, const char *words);
