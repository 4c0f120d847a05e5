/* The arrays in one file. */
#pragma once

#include <inferd/client.h>

/* In the pool. The name of an array that has none is NULL. */
struct arrays {
    struct inferd_tensor *items;
    size_t count;
};
