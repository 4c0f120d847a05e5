/* One served version of a model. Immutable and counted by reference: replacing or unloading it
 * only drops the registry's reference, so its running requests finish. */
#pragma once

#include "base/map.h"
#include "inference/model_config.pb-c.h"
#include "runtime/exec/pool.h"
#include "serving/kind.h"
#include "serving/statistics.h"

/* What clients are told of an input or output, beyond its port's name and type. */
struct port_view {
    bool has_shape;      /* false if not even the rank is known */
    struct shape shape;  /* with the batch dimension, if any; FREE_DIM where any size goes */
    const char **labels; /* of an output's classes: valid UTF-8, one for each line of the file */
    size_t label_count;
    const struct tensor *fallback; /* of an input that requests may leave out */
    bool takes_column;             /* an input of shape [n] that also takes [n,1] */
};

struct ports {
    const struct port *inputs, *outputs;
    size_t input_count, output_count;
};

struct model {
    /* Given to model_new. */
    const struct model_kind *kind;
    char *name;
    int64_t version;
    const char *format; /* "onnx", "tflite" or "native" */
    bool persistent;    /* it will be served again after a restart */
    int64_t load_ns;    /* the time taken to load or to optimise it */
    struct model_source *source;
    struct graph *loaded; /* kept to be optimised again */
    struct statistics *statistics;

    /* Filled in by the kind's `load`. */
    struct ports ports;
    struct program *program;   /* the one that describe, optimize and diff look at */
    const char *join_obstacle; /* why its requests cannot be joined, in words for users; or NULL */
    struct model *original;    /* NULL, or the model under another name to which these belong */

    /* Filled in by model_new. */
    struct program_options options;
    const Inference__ModelConfig *config; /* completed from the model, or made from it alone */
    const struct port_view *input_views, *output_views; /* one for each port */
    struct map inputs_by_name, outputs_by_name;         /* to the ports; by their aliases too */
    struct model **others; /* the source's other signatures, under this name; NULL if not served */
    struct scheduling scheduling;
    struct model_queue *queue; /* the scheduler's, and the one part that changes */

    /* Private. */
    atomic_size_t references;
    Inference__ModelConfig own_config; /* the source's, under this model's name */
    struct task disposal;
};

/* Refuses a name that could not be a folder's or a URL's. */
bool model_check_name(const char *name, struct error *err);

enum { NO_VERSION = -1 };

/* The number that a version's name stands for: decimal, with no leading zero. Else NO_VERSION. */
int64_t model_parse_version(const char *text);

/* Takes over what the kind loaded into `description`, even on failure, unless `original` is set.
 * Takes references to the original, the source, the graph and any statistics. */
struct model *model_new(struct model *description, struct error *err);

/* Serves what `loaded` has loaded, without a second copy of the weights. `description` gives the
 * name, version, persistence and any statistics. */
struct model *model_share(struct model *loaded, struct model description, struct error *err);

/* Frees the memory that no request has used since the last call. Requests may be running. */
void model_trim(struct model *model);

/* Whether waiting requests are joined. If not, `why`, which may be NULL, gets the reason in words
 * for users; that lasts as long as the model. */
bool model_is_batched(const struct model *model, const char **why);

/* Safe on any thread. model_unref accepts NULL. */
struct model *model_ref(struct model *model);
void model_unref(struct model *model);

/* Freeing a model is slow. After this call, `pool` frees the models whose last reference the
 * calling thread drops. NULL turns that off. */
void model_delegate_freeing(struct pool *pool);
