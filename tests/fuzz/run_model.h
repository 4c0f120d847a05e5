/* The part that the targets of the model formats share. */
#pragma once

#include "import/import.h"

/* Lowers the limits, so that whatever they let through is quick. */
void use_small_limits(void);

/* Imports a file if it has this format, and passes the result to run_imported. */
void run_file(const char *format, const uint8_t *data, size_t size);

/* Optimises, plans and runs a graph on both backends, and releases it. With no graph, checks the
 * refusal in `err`. `choice` picks the precision and the free dimensions. */
void run_imported(struct graph *graph, struct error *err, size_t choice);
