/* As much of FlexBuffers as the options of a custom operator need. */
#pragma once

#include "formats/flatbuffers/flatbuffer.h"

/* False if the bytes are not a map, or it has no integer, float or bool under this key. */
bool flex_find_number(struct fb_vector content, const char *key, double *number);

/* False if the bytes are not a vector, or it has no string at this index. */
bool flex_string_at(struct fb_vector content, size_t index, struct fb_vector *string);
