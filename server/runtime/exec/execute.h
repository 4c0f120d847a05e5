/* Running a plan, segment by segment. */
#pragma once

#include "runtime/exec/working_memory.h"
#include "runtime/plan/variant.h"
#include "runtime/program.h"

struct plan_run {
    const struct execution *execution;
    struct variant *variant;
    const struct planner *planner;
    struct working_memory *memory;
    struct team *team;
    /* Private. What counts against the request's limit, over all its segments. */
    size_t arena_bytes, result_bytes;
    struct heap heap;
};

bool run_plan(struct plan_run *run, struct error *err);
