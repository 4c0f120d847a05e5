/* The options that a program is built with, from a config or an Optimize call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum backend { BACKEND_TUNED, BACKEND_REFERENCE };

/* What is stored in fewer bits. It is a property of the graph, and so the same on both backends. */
enum precision {
    PRECISION_DEFAULT,      /* only what the model itself has in 16 bits */
    PRECISION_FP16_WEIGHTS, /* the weights of convolutions and matrix products */
    PRECISION_BF16_WEIGHTS,
    PRECISION_BF16, /* those weights, and those layers' inputs */
    PRECISION_FP16, /* all float weights, and all tensors between layers */
    PRECISION_INT8, /* the weights and inputs of convolutions and matrix products */
    PRECISION_AUTO, /* int8, but for the layers that a search has kept in fp32 or bf16 */
};

static inline bool precision_has_int8(enum precision precision)
{
    return precision == PRECISION_INT8 || precision == PRECISION_AUTO;
}

/* The values that a tensor of the graph as loaded can take once it is in 8 bits. */
struct tensor_range {
    const char *tensor;
    float low, high; /* finite, with low <= 0 <= high */
};

/* Exporters write "minus infinity" in attention masks as a number at or below this. */
#define MASK_VALUE (-1e9)

/* Zeroed options are the defaults. */
struct program_options {
    enum backend backend;
    enum precision precision;
    /* Layers of the graph as loaded that the precision leaves alone, with any fused with them.
     * Without a precision, those that are freed of the quantisation that the model came with. */
    const char *const *keep_fp32;
    size_t keep_fp32_count;
    const char *const *keep_bf16; /* with PRECISION_AUTO: layers that get PRECISION_BF16 */
    size_t keep_bf16_count;
    const struct tensor_range *ranges; /* from calibration; convolutions need them for int8 */
    size_t range_count;
    bool all_fp32;           /* compute in fp32 even where the model came in 16 bits */
    bool debug;              /* tap every tensor */
    int threads;             /* the size of the pool that will run it, as a hint for tiling */
    uint64_t skipped_passes; /* bits from pass_bit(), for tests and unoptimised runs */
};

static inline bool options_unquantise(const struct program_options *options)
{
    return options->precision == PRECISION_DEFAULT && options->keep_fp32_count > 0;
}

/* The bit for the pass of that name; 0 if there is none. */
uint64_t pass_bit(const char *name);

/* All passes that only make a model faster. */
uint64_t optional_passes(void);
