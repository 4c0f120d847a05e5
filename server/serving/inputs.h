/* From the tensors that a client offers to the inputs of a program. Errors name the tensor, what
 * was expected and what came. */
#pragma once

#include "formats/span.h"
#include "serving/model.h"

/* An input as the client described it. Nothing in it is trusted. */
struct offered_input {
    const char *name; /* may be empty if the model has one input */
    enum dtype type;
    const int64_t *dims;
    size_t rank;
    const void *data; /* borrowed until the run ends; copied only if it is misaligned */
    size_t size;      /* strings come in their wire form; see ops/tensor/strings.h */
};

/* The error lists the real names. */
bool output_find(const struct model *model, const char *name, size_t *index, struct error *err);

/* In these, `inputs` has a tensor for each input of the model, and starts out zeroed. So
 * does `wires`, which holds the bytes of a tensor of strings until it is prepared. */

bool inputs_add(const struct model *model, struct tensor *inputs, struct span *wires,
                const struct offered_input *offered, struct error *err);

/* Fills in the optional ones that were not added, and fails if any other was not. */
bool inputs_complete(const struct model *model, struct tensor *inputs, struct error *err);

/* The part that reads the data, and so is not for the loop: aligns it, checks its bools and finds
 * its strings. It may be called again. */
bool inputs_prepare(const struct model *model, struct tensor *inputs, const struct span *wires,
                    struct arena *arena, struct error *err);

/* What that will take from the arena. */
size_t inputs_prepared_bytes(const struct model *model, const struct tensor *inputs);
