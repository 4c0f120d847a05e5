/* Runs matrix products in tiles and cache blocks. Gemm, MatMul and convolution differ only in where
 * they find the rows of A. */
#pragma once

#include "ops/tuned/elementwise/activation.h"
#include "ops/tuned/gemm/packed_weights.h"
#include "ops/tuned/tiling.h"

/* Where one matrix of a batch, or one group of a convolution, starts. */
struct product_place {
    size_t a, c;   /* in floats or pairs; in elements */
    size_t b;      /* in matrices */
    size_t column; /* of the bias */
};

struct product {
    struct weights weights;
    size_t matrices, rows; /* the columns are those of the weights */
    size_t runs, depth;    /* as in a gemm_job */
    size_t c_step;
    size_t staging;   /* floats that `gather` may need for each row */
    bool rows_adjoin; /* each row of A is one run, which starts where the last one ends */
    struct activation activation;

    struct product_place (*locate)(const struct product *product, size_t matrix);
    /* Writes the pointers of some rows, as [row][run]. */
    void (*gather)(const struct product *product, const float *a, struct range rows,
                   const float **pointers, float *staging);

    /* Set by product_plan. */
    size_t matrix_tiles, row_tiles, column_tiles;
};

/* What one row's pointers and staging may take of tile scratch. */
enum { PRODUCT_ROW_BYTES = TILE_SCRATCH_BYTES / 2 };

/* A decoded panel of this depth fits tile scratch. */
enum { MOST_CODED_DEPTH = 32000 };

/* The `gather` of a product whose rows adjoin. */
void product_gather_adjoining(const struct product *product, const float *a, struct range rows,
                              const float **pointers, float *staging);

void product_plan(struct product *product, int threads);

/* Ends the preparation of a planned product over pairs, whose A is the node's input 0: makes it
 * round an input that is stored in fp32. Calls set_run, with the `state` that holds the product. */
bool product_set_run_in_pairs(struct product *product, struct preparation *preparation,
                              const struct node *n, struct workload *workload, workload_fn *run,
                              const void *state, size_t size, struct error *err);

struct product_call {
    const struct product *product;
    const float *a;
    const void *b;
    float *c;
    struct kernel_epilogue epilogue;
};

void product_run(const struct product_call *call, struct team *team);

/* Computes part of one matrix, from inside a tile. The columns start at a panel. */
void product_run_part(const struct product_call *call, size_t matrix, struct range rows,
                      struct range columns, void *scratch);
