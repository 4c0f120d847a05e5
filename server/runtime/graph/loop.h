/* The parts of a Loop layer, which graph.h describes. */
#pragma once

#include "runtime/graph/graph.h"

/* A layer's inputs and its body's have the same indices, and differ in the first. */
enum { LOOP_TRIP_COUNT = 0, LOOP_ITERATION = 0, LOOP_CONDITION = 1, LOOP_FIRST_CARRIED = 2 };

/* The body's outputs are the condition, and then one for each output of the layer. */
enum { BODY_CONDITION = 0, BODY_FIRST_RESULT = 1 };

static inline struct graph *loop_body(const struct node *n)
{
    return attr_find(n, "body")->graph;
}

static inline int loop_carried_count(const struct node *n)
{
    return (int)attr_int(n, "carried", 0);
}

/* Marks the tensors of a body, which nothing shares yet, that shapes are computed from: also those
 * that the next iteration's are. */
void loop_mark_shape_feeds(const struct graph *body, int carried_count);

/* For an operator that slices between the bounds in its inputs 1 and 2: its twin that gets its
 * shape at run time. Otherwise NULL. */
const struct op *slice_by_data_for(const struct op *op);

/* Whether a graph or any of its branches has a Loop. */
bool graph_has_loop(const struct graph *graph);

/* Calls `visit` on a graph, and then on the body of each loop inside it, however deep, until that
 * returns false. Branches are only searched for loops. */
bool graph_visit_with_bodies(const struct graph *graph,
                             bool (*visit)(const struct graph *graph, void *context),
                             void *context);
