/* A graph made ready to serve: optimised once, and planned for each set of input shapes. */
#pragma once

#include "base/checkpoint.h"
#include "runtime/graph/graph.h"
#include "runtime/graph/taps.h"
#include "runtime/options.h"

/* An input or output, as callers see it. */
struct port {
    const char *name;
    const char *alias;           /* its edge's attribute of that name: a second name, or NULL */
    struct declaration declared; /* always has a type */
    const struct quant *quant;
};

struct pass_report {
    const char *name;
    size_t rewrites;
};

struct layer_report {
    const char *name, *op;
    enum dtype type; /* of its first output */
    enum backend backend;
    const char *kernel;
    const char *fallback; /* why the tuned backend declined, or NULL */
    const struct name_list *replaced;
};

/* What a program takes and gives, and how it runs. The plan described is the first segment for
 * `planned_shapes`, in which each free dimension has a sample size, with the first segment of the
 * body of each of its loops. */
struct program_info {
    const struct port *inputs, *outputs;
    size_t input_count, output_count;
    const char **warnings;
    size_t warning_count;

    const struct shape *planned_shapes; /* one an input; NULL if no sample size could be planned */
    const struct pass_report *passes;
    size_t pass_count;
    const struct layer_report *layers;
    size_t layer_count;
    const struct graph *planned; /* NULL with `planned_shapes` */
    size_t weight_bytes, arena_bytes;
    bool rows_independent; /* proven for sample shapes; program_plan tells for a request's */
    /* If the rows are not independent: the reason, worded for users. */
    const char *row_obstacle;
};

struct profile;

/* One run. */
struct execution {
    const struct tensor *inputs; /* one for each input port, in their order */
    /* One for each output port, filled on success. The caller releases each by blob_unref. */
    struct tensor *outputs;
    struct checkpoint *checkpoint; /* optional */
    /* Optional. Without a selection, the sink gets the taps that the program has by default. */
    const struct tap_selection *taps;
    struct tap_sink *sink;
    struct profile *profile; /* optional */
    /* Optional. The outputs then stay counted against the budget, and their bytes are added to this
     * for the caller to release. */
    size_t *charged;
};

/* Optimises a copy of `loaded` and plans it. Slow: keep it off the loop. */
struct program *program_new(struct graph *loaded, const struct program_options *options,
                            struct error *err);

/* The same. If `sibling` is given, the constants that both graphs have are packed only once. */
struct program *program_new_beside(const struct program *sibling, struct graph *loaded,
                                   const struct program_options *options, struct error *err);

/* A program for the same graph that shares what it can of the folded and packed weights of
 * `base`. It may outlive the base. */
struct program *program_derive(const struct program *base, const struct program_options *options,
                               struct error *err);

/* No run may be in progress. Accepts NULL. */
void program_free(struct program *program);

const struct program_info *program_info(const struct program *program);

/* The program's own copy. */
const struct program_options *program_options(const struct program *program);

/* A copy of the graph as loaded, with the shapes that `planned_shapes` lead to filled in. */
struct graph *program_loaded_graph(const struct program *program, struct error *err);

/* The graph after the passes that need no shapes, and before it gets a precision. */
const struct graph *program_optimised_graph(const struct program *program);

/* Checks a type and a shape against an input port. The error names the port. */
bool port_accepts(const struct port *port, const struct tensor *tensor, struct error *err);

struct plan_facts {
    uint64_t row_signature; /* as in rows.h; 0 unless the program has rows_independent */
    size_t memory_bytes;    /* the working memory of the first segment */
};

/* Plans for inputs that their ports accept, unless that has been done. */
bool program_plan(struct program *program, const struct tensor *inputs, struct plan_facts *facts,
                  struct error *err);

/* Whether a run on these inputs has a plan already, and would take a few microseconds. */
bool program_runs_inline(struct program *program, const struct tensor *inputs);

/* Runs on the calling thread, with the team's help. Any number of runs may overlap. */
bool program_run(struct program *program, const struct execution *execution, struct team *team,
                 struct error *err);

/* After a run or a plan for these inputs has failed: makes `err` start from the input that caused
 * it, if there is one. It may take as long as making a few plans. */
void program_blame_input(struct program *program, const struct execution *execution,
                         struct error *err);

/* Releases the working memories and tapped plans that no run has used since the last call. */
void program_trim(struct program *program);
