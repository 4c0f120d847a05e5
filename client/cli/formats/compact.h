/* Elements of ONNX's compact types: floats of at most 8 bits, and integers of under 8. */
#pragma once

#include <inferd/client.h>

bool type_is_compact(enum inferd_type type);
bool type_is_compact_float(enum inferd_type type);

/* The greatest finite value. */
float compact_highest(enum inferd_type type);

/* As element_get() and element_set(). The data must be zeroed before it is set. */
float compact_get(enum inferd_type type, const uint8_t *data, size_t index);
bool compact_set(enum inferd_type type, uint8_t *data, size_t index, long double value);
