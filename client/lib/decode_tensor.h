/* Readers of struct inferd_tensor, which check that its parts agree. */
#pragma once

#include "lib/fields.h"

/* A model's input or output. */
struct port {
    struct inferd_tensor tensor;
    const char *alias;
};

value_reader read_port;          /* a struct port, from a TensorInfo */
value_reader read_description;   /* from a TensorInfo */
value_reader read_tapped_tensor; /* from a Tensor, whose data may be absent */
value_reader read_output;        /* from a Tensor; place_outputs() must follow */

/* Points each output at its buffer, or else at aligned data. */
bool place_outputs(pb_istream_t *stream, struct reply *reply, struct inferd_tensor *outputs,
                   size_t count);
