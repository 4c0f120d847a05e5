/* What a model was made from, and what clients are told of it. Its optimised forms share it. */
#pragma once

#include "formats/protobuf/decode.h"
#include "serving/model.h"
#include "state/state.pb-c.h"

/* What clients are told of a model, and how its requests are queued: its config, completed. */
struct signature {
    /* Its tensors are in the order of the given config, and those that it lacks come last. */
    Inference__ModelConfig *config;
    size_t *input_ports, *output_ports; /* for each of those tensors, the index of its port */
    /* The ports that Triton's protocol returns when a request names none, in their order. */
    size_t *default_outputs;
    struct port_view *inputs, *outputs; /* for each port of the program */
    struct scheduling scheduling;
};

/* A function of a TFLite file besides the model's own; see signatures.h. */
struct other_signature {
    const char *key;
    struct model *model; /* a reference; NULL if it is not served */
    const char *refusal; /* why not */
};

struct model_source {
    struct signature signature;
    const char *signature_key; /* of the TFLite signature that the model is; or NULL */
    struct other_signature *others;
    size_t other_count;
    const Inference__ModelConfig *given; /* NULL if it came with no config */
    /* The files that were read, without their numbers. */
    Inferd__State__StoredVersion files;
    uint64_t crc32_sum; /* as in state.proto's Tuning message */
    struct decoder decoder;
    atomic_size_t references;
};

/* Returns one reference, or NULL when memory runs out. model_source_unref accepts NULL. */
struct model_source *model_source_new(void);
struct model_source *model_source_ref(struct model_source *source);
void model_source_unref(struct model_source *source);
