/* The state of one import, and the file's tensors. The field numbers and codes in this folder are
 * those of TFLite's schema, version 3. */
#pragma once

#include "base/file.h"
#include "formats/flatbuffers/flatbuffer.h"
#include "import/emit.h"
#include "import/import.h"

/* A tensor of the file. */
struct tfl_value {
    struct fb_table table;
    const char *name; /* unique in the model */
    /* Its type is DT_NONE if the tensor cannot be used, which has been noted as a problem. Its
     * shape has FREE_DIM where the file's signature has. */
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
};

struct tfl_importer {
    struct file *file;
    struct fb_reader reader;
    struct emitter emitter;
    struct problems problems;
    struct arena scratch;

    struct fb_vector codes, subgraphs, tensors;
    struct tfl_value **values; /* one for each tensor, made at first use */
    struct tfl_value *newest;
    struct map names;
    struct fb_vector *buffers;
    struct blob **blobs; /* one for each buffer, made at first use */
    size_t buffer_count;
    bool calls_subgraphs;
};

static inline bool tfl_has_stopped(const struct tfl_importer *importer)
{
    return importer->reader.error.code != ERR_NONE || problems_are_fatal(&importer->problems);
}

/* tensor.c */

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

/* sparse.c */

/* Gives a tensor that has its type and shape the dense form of `stored`. */
bool tfl_densify(struct fb_table sparsity, const struct blob *stored, struct tensor *tensor,
                 struct error *err);

/* operator.c */

void tfl_import_operator(struct tfl_importer *importer, struct fb_table table);
