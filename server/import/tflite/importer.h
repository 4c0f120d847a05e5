/* The state of one import, and the file's tensors. The field numbers and codes in this folder are
 * those of TFLite's schema, version 3. */
#pragma once

#include "base/file.h"
#include "formats/flatbuffers/flatbuffer.h"
#include "import/emit.h"
#include "import/import.h"

enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS };

/* A list has the type VARIANT in the file, and a variable's handle has RESOURCE. */
enum tfl_kind { TFL_TENSOR, TFL_LIST, TFL_RESOURCE };

/* A tensor of the file, in one call of its subgraph. */
struct tfl_value {
    struct fb_table table;
    enum tfl_kind kind;
    const char *name; /* unique in the model */
    /* Its type is DT_NONE for a list, a handle, or a tensor that cannot be used, which has been
     * noted as a problem. Its shape has FREE_DIM where the file's signature has. */
    struct declaration declared;
    const struct quant *quant; /* of integers of up to 16 bits */
    /* Converters leave scales on indices and sizes too, so wider integers stay plain until an
     * operator asks what they stand for. */
    const struct quant *wide_quant;
    bool nibbles; /* the file packs two elements into a byte */
    bool variable, is_output;
    bool is_state; /* of a recurrent layer */

    struct tensor constant; /* once it has been read; its blob is the value's own reference */
    bool name_is_used;      /* by a constant of the graph */
    struct slot *slot;      /* once it is in the graph as the file has it */
    struct slot *permuted;  /* the constant with its axes in `order` */
    int64_t order[MAX_RANK];
    struct tfl_value *older; /* the value that was made before it */

    struct tfl_variable *resource;      /* of a handle */
    const struct tfl_list_write *write; /* that made it, or NULL; see list.h */
    bool is_filled;                     /* a list whose items are known to have a shape */

    const struct tfl_op *maker; /* the operator that computes it, or NULL */
    size_t readers;             /* so far: operators' inputs, and its subgraph's outputs */
    struct tfl_value **sources; /* what it depends on, besides its maker's inputs */
    size_t source_count;
    bool is_needed; /* by an output of the function */
    struct tfl_value *next_needed;
};

/* One for the whole file. See variable.c. */
struct tfl_variable {
    const char *name;
    struct tfl_value *value;   /* in the current graph, at this point; NULL if it has none */
    struct tfl_value *initial; /* as the function starts; likewise */
    /* A bit for each function that assigns it, and for each whose outputs depend on `initial`. */
    uint64_t writers, readers;
};

static inline bool tfl_is_usable(const struct tfl_value *value)
{
    return value->declared.type != DT_NONE || value->kind != TFL_TENSOR;
}

static inline bool tfl_is_defined(const struct tfl_value *value)
{
    return value->slot || value->constant.blob || value->resource;
}

struct tfl_importer {
    struct file *file;
    struct fb_reader reader;
    struct emitter emitter;
    struct problems problems;
    struct arena scratch;

    struct fb_vector codes, subgraphs;
    struct fb_vector tensors;  /* of the subgraph that is being read */
    struct tfl_value **values; /* one for each tensor, made at first use */
    struct tfl_value *newest;
    struct map names;
    struct fb_vector *buffers;
    struct blob **blobs; /* one for each buffer, made at first use */
    size_t buffer_count;
    int depth; /* of calls to subgraphs */
    bool calls_subgraphs;

    struct tfl_variable **variables;
    size_t variable_count;
    struct map variables_by_key;
    uint64_t function_bit; /* of the function that is being imported */
    size_t assignments;    /* that it has made so far, not counting those of initial values */
    bool is_initialising;
};

static inline bool tfl_has_stopped(const struct tfl_importer *importer)
{
    return importer->reader.error.code != ERR_NONE || problems_are_fatal(&importer->problems);
}

/* Gives the first `count` variables these values, and the others none. */
static inline void tfl_set_variables(struct tfl_importer *importer, struct tfl_value *const *values,
                                     size_t count)
{
    for (size_t i = 0; i < importer->variable_count; i++)
        importer->variables[i]->value = i < count ? values[i] : NULL;
}

/* tensor.c */

/* For a TensorType; DT_NONE if it is not supported. */
enum dtype tfl_type_of(uint64_t code);

/* Makes the subgraph's tensors the importer's. False if the import has stopped. */
bool tfl_open_subgraph(struct tfl_importer *importer, struct fb_table subgraph);

/* A value that is not in the file, and not yet defined. NULL if the import has stopped. */
struct tfl_value *tfl_value_like(struct tfl_importer *importer, const struct tfl_value *like);

/* Notes a problem if it is a list or a handle. */
bool tfl_require_tensor(struct tfl_importer *importer, const struct tfl_value *value);

/* A string of the file, as valid UTF-8. NULL when memory runs out. */
char *tfl_text(struct tfl_importer *importer, struct fb_vector text);

/* Once a function has been imported. */
void tfl_forget_values(struct tfl_importer *importer);

/* NULL, after noting a problem, if there is no such tensor. */
struct tfl_value *tfl_value_at(struct tfl_importer *importer, int64_t index);

/* constant.c */

/* Checks that every buffer is inside the file, so that one which is cut off is always noticed. */
void tfl_index_buffers(struct tfl_importer *importer, struct fb_vector buffers);
void tfl_release_buffers(struct tfl_importer *importer);

/* The content of a tensor that no input or operator defines; NULL if it has none. */
const struct tensor *tfl_constant_of(struct tfl_importer *importer, struct tfl_value *value);

/* Adds a form of the value's content to the graph. The first gets the value's name. */
struct slot *tfl_emit_constant(struct tfl_importer *importer, struct tfl_value *value,
                               const struct tensor *form);

/* The tensor in the graph. Notes a problem if nothing has defined it. */
struct slot *tfl_slot_of(struct tfl_importer *importer, struct tfl_value *value);

/* Gives a value whose definition failed a tensor of its type, so that its readers are checked. */
void tfl_stand_in(struct tfl_importer *importer, struct tfl_value *value);

/* signature.c */

enum { MAX_SIGNATURES = 64 };

/* What becomes one graph: a signature, or the first subgraph of a file that has none. */
struct tfl_function {
    const char *key; /* or NULL */
    struct fb_table signature;
    size_t subgraph;
    struct graph *graph; /* NULL if it was refused */
    struct error refusal;
};

struct tfl_functions {
    struct tfl_function *items; /* the default one first */
    size_t count, left_out;
    bool lacks_default;
};

/* The default is the signature that `files` names, or else the only one, or "serving_default". */
bool tfl_list_functions(struct tfl_importer *importer, struct fb_vector signatures,
                        const struct model_files *files, struct tfl_functions *functions,
                        struct error *err);

/* Gives the graph's inputs and outputs the signature's names, as their attribute "alias". */
void tfl_add_aliases(struct tfl_importer *importer, struct fb_table signature);

/* variable.c */

void tfl_depend(struct tfl_importer *importer, struct tfl_value *value, struct tfl_value *source);

/* At the end of a function: notes which initial values its outputs depend on. */
void tfl_close_variables(struct tfl_importer *importer);

/* Once all are imported: refuses the functions that would change the answer of a later call. */
void tfl_refuse_stateful(const struct tfl_importer *importer, struct tfl_functions *functions);

/* sparse.c */

/* Gives a tensor that has its type and shape the dense form of `stored`. */
bool tfl_densify(struct fb_table sparsity, const struct blob *stored, struct tensor *tensor,
                 struct error *err);

/* operator.c */

/* Those of the subgraph that is open. */
void tfl_import_operators(struct tfl_importer *importer, struct fb_table subgraph);
