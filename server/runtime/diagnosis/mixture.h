/* The layers of a model, each with a precision that a search can change. */
#pragma once

#include "base/map.h"
#include "runtime/exec/profile.h"
#include "runtime/passes/int8/survey.h"
#include "runtime/program.h"

struct choice {
    const char *name, *op;
    bool is_narrow;        /* otherwise it is kept in fp32 */
    enum precision narrow; /* what it has then: PRECISION_BF16 or PRECISION_INT8 under `auto` */
    bool takes_int8, takes_bf16;
    double harm;      /* the noise that it adds to the outputs, as in struct score */
    bool harm_is_own; /* otherwise that is its share of a group's */
    double ns[3];     /* its time in fp32, bf16 and int8 */
};

/* Zero all but the first two members. */
struct mixture {
    struct program_options base; /* its keep_fp32 is in every variant */
    struct arena *arena;         /* holds the choices and their names */
    struct choice **choices;
    size_t count;

    /* Private. */
    struct map by_name;
    const char **names;
};

/* Finds a layer's choice, or adds one that is kept in fp32. NULL when memory runs out. */
struct choice *mixture_add(struct mixture *mixture, const struct layer *layer);

/* NULL if no choice has the layer's name. */
struct choice *mixture_find(const struct mixture *mixture, const char *layer_name);

/* Adds the model's own layers that ran. False when memory runs out. */
bool mixture_add_plan(struct mixture *mixture, const struct profile *plan);

/* Adds the layers that can be in int8. */
bool mixture_add_survey(struct mixture *mixture, const struct int8_survey *survey,
                        struct error *err);

/* Call it once all choices have been added. */
bool mixture_complete(struct mixture *mixture, struct error *err);

void choices_set_narrow(struct choice *const *choices, size_t count, bool is_narrow);

/* The options for the present choices. Their lists last until the next call. */
struct program_options mixture_options(const struct mixture *mixture);

/* A program with those options. */
struct program *mixture_program(const struct mixture *mixture, const struct program *base,
                                struct error *err);

/* Leaves the arena to its owner. */
void mixture_free(struct mixture *mixture);
