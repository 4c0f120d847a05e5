/* The "data" of a tensor in JSON. */
#pragma once

#include "formats/buffer.h"
#include "formats/protobuf/bulk.h"
#include "ops/tensor/tensor.h"

/* The memory that reading needs. A short text needs little, whatever the shape claims. */
size_t json_tensor_room(struct span text, const struct tensor *tensor);

/* Fills a tensor that has its type, its shape and that much room, and sets `size` to the bytes that
 * it wrote. Strings are written in their wire form. The values may be flat, or nested by any of the
 * shape's dimensions. One that the type cannot hold is refused. */
bool json_tensor_read(struct span text, const struct tensor *tensor, size_t *size,
                      struct error *err);

/* Refuses what JSON cannot hold: a compact type, and strings that are not UTF-8. */
bool json_tensor_check(const struct tensor *tensor, struct error *err);

/* A flat array of the stored values, which have passed that check. */
void json_tensor_write(struct buffer *out, const struct tensor *tensor);
