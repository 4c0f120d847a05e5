/* Between inferd.v1's messages and the daemon's own structures. What is written points into its
 * source, so pack it before letting that go. */
#pragma once

#include "api/rpc/builder.h"
#include "formats/protobuf/bulk.h"
#include "inferd/v1/runtime.pb-c.h"
#include "repository/catalog/catalog.h"
#include "runtime/diagnosis/judge.h"
#include "runtime/diagnosis/summary.h"
#include "serving/request.h"

/* The field of a Tensor that holds its bytes. */
enum { TENSOR_DATA_FIELD = 15 };

/* Reads an encoded Tensor. Its bytes stay where they are. */
bool read_tensor(struct decoder *decoder, struct span encoded, struct offered_input *input,
                 struct error *err);

/* Reads a whole request's encoded Tensors into inputs for a model. Not for the loop. */
struct tensor *read_inputs(struct decoder *decoder, const struct model *model,
                           const struct bulk *encoded, struct error *err);

/* The same for each of some encoded Samples. */
bool read_samples(struct decoder *decoder, const struct model *model, const struct bulk *encoded,
                  struct samples *samples, struct error *err);

/* `message` may be NULL, for the defaults. */
bool read_options(const Inferd__V1__OptimizeOptions *message, struct program_options *options,
                  struct error *err);

/* One Tensor for each of `tensors`, as the repeated field `number`. */
struct attachment *write_tensors(struct builder *builder, uint32_t number,
                                 const struct named_tensor *tensors, size_t count);

/* All of a Tensor but its data. */
Inferd__V1__Tensor *write_tensor_header(struct builder *builder, const char *name,
                                        const struct tensor *tensor);
Inferd__V1__TensorInfo *write_slot(struct builder *builder, const struct slot *slot);
Inferd__V1__Summary *write_summary(struct builder *builder, const struct summary *summary);

/* The names of fused layers, in the order in which they were fused. */
char **write_names(struct builder *builder, const struct name_list *names, size_t *count);

Inferd__V1__ModelInfo *write_model_info(struct builder *builder, const struct model *model);

/* Lists the signatures that a model of the registry serves. `message` may be NULL. */
void list_signatures(struct builder *builder, const struct model *model,
                     Inferd__V1__ModelInfo *message);

/* Says where the model comes from and what it hides. `message` may be NULL. */
void add_origin(struct builder *builder, struct catalog *catalog, Inferd__V1__ModelInfo *message);

Inferd__V1__OptimizeReport *write_report(struct builder *builder, const struct model *before,
                                         const struct model *after);

/* In layer_views.c. What these write points into the graph. */
Inferd__V1__LayerView *write_layer_view(struct builder *builder, const struct layer *layer);
Inferd__V1__LayerView **write_graph(struct builder *builder, const struct graph *graph,
                                    size_t *count);
