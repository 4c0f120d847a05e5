/* libinferd: build a model without a file. The rules of client.h apply. */
#ifndef INFERD_GRAPH_H
#define INFERD_GRAPH_H

#include <inferd/client.h>

#ifdef __cplusplus
extern "C" {
#endif

enum inferd_attribute_kind {
    INFERD_ATTRIBUTE_INT = 1,
    INFERD_ATTRIBUTE_FLOAT = 2,
    INFERD_ATTRIBUTE_STRING = 3,
    INFERD_ATTRIBUTE_INTS = 4,
    INFERD_ATTRIBUTE_FLOATS = 5,
    INFERD_ATTRIBUTE_STRINGS = 6,
    INFERD_ATTRIBUTE_TENSOR = 7
};

/* A setting of a layer, under its ONNX name. Fixed. */
struct inferd_attribute {
    const char *name;
    enum inferd_attribute_kind kind;
    union {
        int64_t integer;
        float real;
        const char *string;
        const int64_t *ints;
        const float *floats;
        const char *const *strings;
        const struct inferd_tensor *tensor;
    } value;
    size_t count; /* of ints, floats or strings */
};

struct inferd_layer {
    size_t struct_size;
    const char *name;          /* NULL means the name of the first output */
    const char *op;            /* such as "Conv", with its meaning in ONNX opset 29 */
    const char *const *inputs; /* NULL or "" leaves an optional input out */
    size_t input_count;
    /* Each needs only a name. A type, or a shape that is not NULL, is checked against the inferred
     * one. A type with a quantization makes the result quantised. */
    const struct inferd_tensor *outputs;
    size_t output_count;
    const struct inferd_attribute *attributes;
    size_t attribute_count;
};

struct inferd_graph;

/* The graph copies all that it is given. It remembers its first failure, which inferd_load_graph()
 * reports; a NULL graph counts as out of memory. Add each layer after those that feed it. */
struct inferd_graph *inferd_graph_new(void);
void inferd_graph_free(struct inferd_graph *graph);
void inferd_graph_add_input(struct inferd_graph *graph, const struct inferd_tensor *description);
void inferd_graph_add_constant(struct inferd_graph *graph, const struct inferd_tensor *constant);
void inferd_graph_add_layer(struct inferd_graph *graph, const struct inferd_layer *layer);
void inferd_graph_add_output(struct inferd_graph *graph, const char *name);

/* Of the options, only the timeout applies. */
enum inferd_status inferd_load_graph(struct inferd_client *client, const char *name,
                                     const struct inferd_graph *graph,
                                     const struct inferd_load_options *options,
                                     struct inferd_model **model);

#ifdef __cplusplus
}
#endif

#endif
