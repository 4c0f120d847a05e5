/* The syntax of the config file: lines of `key = value`, and comments after # or ;. */
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef bool config_visitor(void *context, const char *key, const char *value, struct error *err);

/* Stops at the first fault, whose message then begins with NAME:LINE. */
bool config_file_read(FILE *file, const char *name, config_visitor *visit, void *context,
                      struct error *err);
