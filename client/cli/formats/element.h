/* The elements of a tensor of numbers, as long double: it holds every 64-bit integer. */
#pragma once

#include <inferd/client.h>

/* False for a type that is newer than this program. */
bool type_is_readable(enum inferd_type type);

bool type_is_float(enum inferd_type type);

/* The least and the greatest finite value. */
long double type_lowest(enum inferd_type type);
long double type_highest(enum inferd_type type);

/* Of strings too. */
size_t element_count(const struct inferd_tensor *tensor);

/* What type and shape call for, however large. */
long double tensor_element_count(const struct inferd_tensor *tensor);
long double tensor_byte_count(const struct inferd_tensor *tensor);

/* Sets the size from type and shape, and gives the tensor zeroed data from the pool. NULL on a
 * problem. */
void *tensor_allocate(struct inferd_tensor *tensor);

/* False, as problem() is. */
bool refuse_too_large(const struct inferd_tensor *tensor);

long double element_get(const struct inferd_tensor *tensor, size_t index);

/* Dequantised, if the tensor is quantised. */
long double element_real(const struct inferd_tensor *tensor, size_t index);

/* The whole number that stands for `real` at this index of a quantised tensor; not clamped. */
long double element_quantize(const struct inferd_tensor *tensor, size_t index, long double real);

/* Floats round to nearest. False where a finite value would overflow, or where an integer type
 * cannot hold the value exactly. */
bool element_set(enum inferd_type type, void *data, size_t index, long double value);
