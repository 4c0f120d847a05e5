/* What the parts of the ONNX importer share. */
#pragma once

#include "import/import.h"
#include "import/names.h"
#include "onnx/onnx.pb-c.h"

enum { BASE_ALLOWANCE = 256 << 20 };

/* What a layer, and an input or attribute of one, are charged against the allowance. */
enum { LAYER_COST = 512, LINK_COST = 32 };

/* Bound to the name of a function's input that the caller left out. Never written to. */
extern struct slot onnx_absent_slot;
#define ABSENT_SLOT (&onnx_absent_slot)

struct name_set {
    const char **names;
    size_t count;
};

struct held_blob {
    struct blob *blob;
    struct held_blob *next;
};

/* One import. */
struct importer {
    const struct model_files *files;
    struct graph *graph; /* the outermost, which takes the warnings */
    struct problems problems;
    struct arena scratch;
    struct map functions; /* to struct function */
    struct function *last_function;
    struct map data_files, data_ranges; /* external data, by path and by the part of a file */
    struct held_blob *held;
    const struct outline *outline; /* has the data of the large tensors */
    /* Bytes that functions, branches and sparse tensors may still expand to. All can make a small
     * file stand for a huge graph. */
    size_t allowance;
    bool warned_of_opset;
};

/* One graph, or one call of a function: a space of names for tensors. */
struct scope {
    struct importer *importer;
    struct emitter emitter;
    struct map names;          /* to slots */
    struct map infos;          /* to Onnx__ValueInfo */
    struct map cyclic;         /* the names at which a cycle was cut */
    const struct map *opsets;  /* domain to Onnx__Opset */
    const struct scope *outer; /* the scope of the node that has this branch or makes this call */
    const struct function_call *call; /* the innermost, or NULL */
    int depth;
};

struct function {
    const Onnx__Function *message;
    struct map opsets;
    size_t cost; /* of one call, against the allowance */
    struct function *previous;
};

struct function_call {
    const struct function *function;
    const char *name;     /* goes before the names of its layers and tensors */
    struct map arguments; /* to Onnx__Attribute */
};

/* Absent strings are NULL in this schema. */
static inline const char *or_empty(const char *text)
{
    return text ? text : "";
}

static inline const char *sparse_name(const Onnx__SparseTensor *sparse)
{
    return sparse->values ? or_empty(sparse->values->name) : "";
}

/* The standard's own operators have two names for their domain. This gives "" for both. */
const char *onnx_domain(const char *domain);

/* importer.c */

void onnx_index_opsets(struct importer *importer, struct map *opsets, Onnx__Opset *const *list,
                       size_t count);

/* map_put that notes a failure. */
void onnx_put(struct importer *importer, struct map *map, const char *key, const void *value);

/* Takes from the allowance. Running out is fatal. */
bool onnx_spend(struct importer *importer, size_t bytes);

/* Takes over a reference, which is dropped when the import ends, or at once on failure. */
bool onnx_hold(struct importer *importer, struct blob *blob, struct error *err);

/* scope.c */

/* Starts a scope for a branch or a call. False if they are nested too deeply. */
bool onnx_scope_enter(struct scope *inner, const struct scope *outer, struct graph *graph);
void onnx_scope_free(struct scope *scope);

/* A name as users see it: inside a function, the call's name goes before it. */
const char *onnx_scope_label(struct scope *scope, const char *name);

/* The slot of an output of the graph or function. Never absent. */
struct slot *onnx_find_result(struct scope *scope, const char *name);

/* graph.c */

/* Imports everything in a graph. Names that it takes from outside are defined already. */
void onnx_import_graph(struct scope *scope, const Onnx__Graph *graph);

/* The same but for its outputs. An input whose name is defined already is left as it is. */
void onnx_import_contents(struct scope *scope, const Onnx__Graph *graph);

/* node.c */

/* Makes the node the location that problems are reported at. */
void onnx_begin_node(struct scope *scope, const Onnx__Node *node);

void onnx_import_node(struct scope *scope, const Onnx__Node *node, struct name_set captured);

/* order.c */

/* Imports the nodes, each after those that feed it. */
void onnx_import_nodes(struct scope *scope, Onnx__Node *const *nodes, size_t count);

/* branch.c */

/* The names that the graphs in a node's attributes take from outside. */
struct name_set onnx_captured_names(struct scope *scope, const Onnx__Node *node);

/* A graph inside a node, while it is being built. */
struct subgraph {
    struct scope scope;
    struct problem_site place; /* of the node */
};

/* If the first succeeds, the second must follow, and returns a reference. */
bool onnx_subgraph_begin(struct subgraph *subgraph, struct scope *outer);
struct graph *onnx_subgraph_end(struct subgraph *subgraph, size_t captured_count);

/* A subgraph's own slot for a tensor from outside: a constant, or an input if it needs one. */
struct slot *onnx_capture(struct emitter *inner, const char *name, struct slot *source);
bool onnx_needs_input(const struct slot *source);

/* A node's graph attribute. NULL after noting a problem. */
const Onnx__Graph *onnx_find_graph(struct emitter *e, const Onnx__Node *node, const char *name);

/* Looks through the graphs of a node that is refused, to list their problems too. */
void onnx_check_subgraphs(struct scope *scope, const Onnx__Node *node, struct name_set captured);

/* control.c, and the files of its operators */

/* The draft has the node's inputs, and gets its outputs. */
typedef void onnx_control_fn(struct scope *scope, const Onnx__Node *node, struct name_set captured,
                             struct layer_draft *draft);
onnx_control_fn onnx_import_if, onnx_import_loop, onnx_import_sequence_map;
onnx_control_fn onnx_import_scan, onnx_import_batched_scan;

/* For a node of the standard's domain. NULL if it is an ordinary one. */
onnx_control_fn *onnx_find_control(const struct layer_draft *draft, int64_t opset);

bool onnx_reads_container(const struct layer_draft *draft);

/* function.c */

void onnx_index_functions(struct importer *importer, const Onnx__Model *model);
void onnx_free_functions(struct importer *importer);
const struct function *onnx_find_function(struct scope *scope, const Onnx__Node *node);
void onnx_import_call(struct scope *scope, const Onnx__Node *node, const struct function *function,
                      struct layer_draft *draft);

/* attribute.c */

/* Follows a reference to a function's argument. NULL if the caller gave none. */
const Onnx__Attribute *onnx_resolve_attribute(struct scope *scope,
                                              const Onnx__Attribute *attribute);

/* Gives the draft the node's attributes. False if any had a problem. */
bool onnx_read_attributes(struct scope *scope, const Onnx__Node *node, struct layer_draft *draft);

/* tensor.c */

/* The importer holds the result's blob. NULL after noting a problem. */
const struct tensor *onnx_read_tensor(struct scope *scope, const Onnx__Tensor *message);
const struct tensor *onnx_read_sparse_tensor(struct scope *scope,
                                             const Onnx__SparseTensor *message);

/* external.c */

/* A reference to the bytes of a tensor that is kept in another file. NULL with `err` set. */
struct blob *onnx_read_external(struct importer *importer, const Onnx__Tensor *message,
                                const struct tensor *tensor, struct error *err);

/* types.c */

/* For a graph's inputs and outputs: notes a problem if the value is anything but a dense tensor
 * of a supported type. */
bool onnx_check_value_type(struct emitter *e, const Onnx__Type *type);

/* Reads the supported parts of a type. False, with the rest set, if its shape is refused. */
bool onnx_read_declaration(const Onnx__Type *type, struct declaration *declared, struct error *err);
