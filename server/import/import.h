/* From the bytes of a model to a checked graph. */
#pragma once

#include "base/file.h"
#include "runtime/graph/graph.h"

/* A function of a TFLite file besides the one that is served by default. */
struct imported_signature {
    const char *key;
    struct graph *graph; /* a reference; NULL if it was refused */
    const char *refusal;
};

struct imported_signatures {
    struct arena *arena; /* given by the caller, for the list and its text */
    const char *key;     /* of the graph that the import returns; NULL if the file has none */
    bool lacks_default;  /* that graph is merely the first that could be imported */
    struct imported_signature *others;
    size_t other_count;
};

/* A model file, and the way to the files that it refers to. */
struct model_files {
    struct file *model; /* borrowed for the call: the graph keeps only blobs of its ranges */
    /* Optional. Opens a file, for the rest of the import, by the relative path that the model gives
     * it; the importer has refused absolute paths and "..". */
    struct file *(*open_beside)(void *context, const char *path, struct error *err);
    void *context;
    /* Optional. Whether requests may send an ONNX input that has an initializer. Its layer then has
     * the initializer as its attribute "default". */
    bool (*is_overridden)(void *context, const char *input);
    const char *signature; /* the TFLite signature to serve; NULL for the default */
    bool first_subgraph;   /* serve a TFLite file's first subgraph, ignoring signatures */
    bool may_lack_default; /* a TFLite file may have several signatures and no "serving_default" */
    struct imported_signatures *signatures; /* optional; release its graphs after a failure too */
};

/* Tells the format from the content, and sets `format` to static text such as "onnx". */
struct graph *import_file(const struct model_files *files, const char **format, struct error *err);

/* From an encoded inferd.v1.Graph. */
struct graph *import_native(const void *data, size_t size, struct error *err);

/* `recognised` tells a model that is refused from a file that does not decode as one. */
struct graph *import_onnx(const struct model_files *files, bool *recognised, struct error *err);

/* By the first bytes of a file. */
bool is_tflite(const void *start, size_t size);

/* Returns the graph of the default signature, or the first subgraph if there are no signatures. */
struct graph *import_tflite(const struct model_files *files, struct error *err);
