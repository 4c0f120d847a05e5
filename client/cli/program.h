/* All that inferctl accepts. Its parser, help, man pages and completion are made from this. */
#pragma once

#include "cli/arguments.h"

struct program {
    const char *summary;
    const struct command *const *commands; /* ends with NULL */
    const struct option_spec *options;     /* the global ones */
    const char *examples;
    const char *exit_status;
};

extern const struct program inferctl;
