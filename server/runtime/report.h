/* Describing a program's plan to its callers. Each function fills its part of a program_info with
 * arrays from the arena, which borrow from the graphs that they describe. */
#pragma once

#include "runtime/plan/sample_plan.h"
#include "runtime/program.h"

/* `samples` are the inputs that the plan was made for. */
bool report_plan(struct program_info *info, struct arena *arena, const struct sample_plan *plan,
                 const struct tensor *samples, enum backend backend, struct error *err);

/* The plan may be empty. */
bool report_passes(struct program_info *info, struct arena *arena, const struct variant *variant,
                   const struct sample_plan *plan, struct error *err);

/* Both add to the warnings, and leave out any that are there already. */
bool report_warning(struct program_info *info, struct arena *arena, const char *warning,
                    struct error *err);
bool report_warnings(struct program_info *info, struct arena *arena, const struct graph *graph,
                     struct error *err);
