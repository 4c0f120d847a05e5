/* The attributes of a Flex operator, which is one of TensorFlow's own. `options` are its custom
 * options: a FlexBuffers vector of its name and its encoded NodeDef. */
#pragma once

#include "formats/flatbuffers/flatbuffer.h"
#include "ops/tensor/tensor.h"

/* False if it is absent. */
bool flex_bool_attr(struct fb_vector options, const char *name);

/* DT_NONE if it is absent, or is neither a number nor BOOL. */
enum dtype flex_type_attr(struct fb_vector options, const char *name);
