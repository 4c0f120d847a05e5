/* NumPy's .npy files. */
#pragma once

#include <inferd/client.h>

#include "cli/files.h"

bool is_npy(struct bytes content);

/* Reads format versions 1 to 3, in either byte order and either axis order, into the pool. */
bool npy_parse(struct bytes content, struct inferd_tensor *tensor);

/* NumPy has no bf16 or compact types, so those are widened, which loses nothing. Strings are saved
 * as str, or as bytes if any is not UTF-8. */
bool npy_write(const char *path, const struct inferd_tensor *tensor);
