/* An ONNX file, decoded without ever being in memory whole. One pass over it copies the data of
 * each large tensor to a blob, and all the rest to a much smaller message for protobuf-c. */
#pragma once

#include "base/file.h"
#include "formats/protobuf/decode.h"
#include "formats/span.h"
#include "onnx/onnx.pb-c.h"
#include "ops/tensor/tensor.h"

/* A zeroed one is empty. */
struct outline {
    const Onnx__Model *model;

    /* Private. */
    struct decoder decoder;
    struct detached *detached;
    size_t detached_count;
};

/* A file that is not well formed gives ERR_INVALID, with a message of no use to a user. The outline
 * must be freed either way. */
bool outline_read(struct outline *outline, struct file *file, struct error *err);

/* The elements of one of the model's tensors, as raw_data would hold them, if they are not in its
 * message. Otherwise NULL. The blob is borrowed. */
struct blob *outline_data(const struct outline *outline, const Onnx__Tensor *message);

/* Counts the strings of an attribute's list, and gives them unless `strings` is NULL. */
size_t outline_strings(const Onnx__Attribute *message, struct span *strings);

void outline_free(struct outline *outline);
