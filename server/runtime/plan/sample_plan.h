/* What is planned at load, for the sample shapes: the model's first segment, and that of the body
 * of each of its loops. Reports describe it, and it keeps its weights packed. */
#pragma once

#include "runtime/plan/variant.h"

/* Zeroed, it is empty. */
struct sample_plan {
    struct segment **segments; /* the model's comes first */
    size_t segment_count;
    const struct layer **layers; /* of their steps; a body's follow its loop */
    size_t layer_count;
    struct arena arena;
};

/* After a failure the plan is empty. */
bool sample_plan_make(struct sample_plan *plan, struct variant *variant,
                      const struct planner *planner, const struct tensor *samples,
                      struct error *err);
void sample_plan_free(struct sample_plan *plan);
