/* Each is a file in commands/, and a line in program.c. */
#pragma once

#include "cli/arguments.h"

extern const struct command load_command, optimize_command, run_command, bench_command,
    diff_command, graph_command, describe_command, list_command, unload_command;
