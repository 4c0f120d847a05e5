/* The part of an Open Inference Protocol request that gRPC and REST share. */
#pragma once

#include "api/rpc/model_call.h"
#include "inference/inference.pb-c.h"

typedef Inference__ModelInferRequest__InferInputTensor input_message;

/* Where the inputs' bytes come from. */
struct input_source {
    /* Sets the data of an input whose name, type and shape are set. Called for each, in order. */
    bool (*read)(struct input_source *source, struct model_call *inference,
                 const input_message *message, struct offered_input *input, struct error *err);
};

/* Fills in the request of a call that has begun, and has a ModelInferRequest as its message. */
bool infer_read(struct model_call *inference, struct input_source *source, struct error *err);

/* An output in the form that the request asked for. */
struct result {
    char *name;
    const struct tensor *tensor; /* the output, or `classes` */
    struct tensor classes;
};

/* Gets one result for each of the inference's outputs. */
typedef struct reply *write_results_fn(const struct model_call *inference,
                                       const struct result *results, struct builder *builder,
                                       struct error *err);

struct reply *infer_write(const struct model_call *inference, write_results_fn *write,
                          struct builder *builder, struct error *err);
