/* What the harness's checks share. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "cases.h"
#include "ops/tuned/isa/isa.h"

enum { MOST_LEVELS = 8 };

#define STOP(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _Exit(EXIT_FAILURE))
#define REQUIRE(condition) ((condition) ? (void)0 : STOP("line %d: %s", __LINE__, #condition))

/* ThreadSanitizer is there to find tiles that overlap, and makes the reference very slow. */
#ifdef __SANITIZE_THREAD__
enum { COMPARES = false };
#else
enum { COMPARES = true };
#endif

extern size_t first_level; /* that is checked */
extern const struct kernels *under_test;

/* A table that notes each kernel that is called, and passes the call on to the level under test. */
struct kernels spy_on(size_t level);

/* Whether a level is to run the trial. One that adds only bf16 kernels takes only cases in bf16,
 * and one that adds only dot products of integers takes only integers. */
bool level_takes(size_t level, const struct trial *t);

/* Each stops unless all such kernels were called at every level that brings them, and then forgets
 * those calls. */
void require_float_kernels_called(const char *by);
void require_bf16_kernels_called(const char *by);
void require_integer_kernels_called(const char *by);

/* A team of two, in which a new thread takes every other tile. */
struct pair {
    struct team team;
    void *helper_scratch;
    size_t tiles;
    tile_fn *run;
    const void *context;
    int spreads;
};

/* Begins the trial that owns its scratch. */
struct pair pair_new(struct trial *owner);

/* Returns the outputs. */
struct tensor **run_reference(struct trial *t, struct team *team);

/* For each output, the sum of the sizes of its terms: the reference without clamps or activations,
 * on the absolute values of the inputs that have a bit in `inputs`. */
const struct tensor *run_on_magnitudes(struct trial *t, struct team *team, uint32_t inputs);

/* Its last step for a product by weights in blocks, once the other inputs are absolute values. */
const struct tensor *block_magnitudes(struct trial *t, struct descriptor *d);

/* The share of that which rounding explains, as roundings add up like a random walk. */
double rounding_share(int64_t terms);

/* How many times that a workload may be off. Winograd's method rounds in proportion to a patch of
 * 36 pixels, and a window at the border may hold only one. */
double rounding_growth(const struct workload *workload);

/* Whether they are equal or both NaN. */
bool is_same(double a, double b);

_Noreturn void fail_element(const struct trial *t, const struct workload *workload,
                            const struct tensor *actual, int64_t index, double expected,
                            double allowed);

void block_rows_do_not_depend_on_the_batch(void);
void special_values_stay_within_their_bounds(void);
