/* Recognises files that are often mistaken for ONNX or TFLite models. */
#pragma once

#include <stddef.h>

enum { FOREIGN_SAMPLE_SIZE = 512 }; /* no more of a file is looked at */

/* What the file is, and what to do about it: static text that follows "the file is". NULL if the
 * content is none of the known kinds. */
const char *foreign_file_kind(const void *data, size_t size);
