#include "api/runtime/messages.h"

#include <assert.h>

#include "api/runtime/calls.h"
#include "serving/model_source.h"

bool read_tensor(struct decoder *decoder, struct span encoded, struct offered_input *input,
                 struct error *err)
{
    struct bulk data = {.number = TENSOR_DATA_FIELD};
    const Inferd__V1__Tensor *tensor =
        bulk_decode(decoder, &inferd__v1__tensor__descriptor, encoded, &data, err);
    if (!tensor)
        return false;
    if (!dtype_is_valid(tensor->type))
        return fail(err, ERR_INVALID, "input \"%s\" has type %d, which is not a DataType",
                    tensor->name, (int)tensor->type);
    struct span bytes = bulk_last(&data);
    *input = (struct offered_input){
        .name = tensor->name,
        .type = (enum dtype)tensor->type,
        .dims = tensor->shape,
        .rank = tensor->n_shape,
        .data = bytes.data,
        .size = bytes.size,
    };
    return true;
}

struct tensor *read_inputs(struct decoder *decoder, const struct model *model,
                           const struct bulk *encoded, struct error *err)
{
    struct tensor *inputs = arena_array(&decoder->arena, model->ports.input_count, sizeof *inputs);
    struct span *wires = arena_array(&decoder->arena, model->ports.input_count, sizeof *wires);
    bool ok = (inputs && wires) || fail_memory(err);
    for (size_t i = 0; ok && i < encoded->count; i++) {
        struct offered_input input;
        ok = read_tensor(decoder, encoded->spans[i], &input, err) &&
             inputs_add(model, inputs, wires, &input, err);
    }
    ok = ok && inputs_complete(model, inputs, err) &&
         inputs_prepare(model, inputs, wires, &decoder->arena, err);
    return ok ? inputs : NULL;
}

bool read_samples(struct decoder *decoder, const struct model *model, const struct bulk *encoded,
                  struct samples *samples, struct error *err)
{
    const struct tensor **all =
        arena_array(&decoder->arena, encoded->count, sizeof(struct tensor *));
    if (!all)
        return fail_memory(err);
    for (size_t i = 0; i < encoded->count; i++) {
        struct bulk inputs = {.number = TENSORS_FIELD};
        if (bulk_decode(decoder, &inferd__v1__sample__descriptor, encoded->spans[i], &inputs, err))
            all[i] = read_inputs(decoder, model, &inputs, err);
        if (!all[i])
            return wrap(err, "sample %zu", i + 1);
    }
    *samples = (struct samples){all, encoded->count};
    return true;
}

static_assert((int)PRECISION_FP16_WEIGHTS == INFERD__V1__PRECISION__PRECISION_FP16_WEIGHTS &&
                  (int)PRECISION_BF16_WEIGHTS == INFERD__V1__PRECISION__PRECISION_BF16_WEIGHTS &&
                  (int)PRECISION_BF16 == INFERD__V1__PRECISION__PRECISION_BF16 &&
                  (int)PRECISION_FP16 == INFERD__V1__PRECISION__PRECISION_FP16 &&
                  (int)PRECISION_INT8 == INFERD__V1__PRECISION__PRECISION_INT8 &&
                  (int)PRECISION_AUTO == INFERD__V1__PRECISION__PRECISION_AUTO,
              "the precisions are numbered as in the schema");

bool read_options(const Inferd__V1__OptimizeOptions *message, struct program_options *options,
                  struct error *err)
{
    *options = (struct program_options){0};
    if (!message)
        return true;
    if ((unsigned)message->backend > INFERD__V1__BACKEND__BACKEND_REFERENCE)
        return fail(err, ERR_INVALID, "backend %d is neither BACKEND_TUNED nor BACKEND_REFERENCE",
                    (int)message->backend);
    if ((unsigned)message->precision > PRECISION_AUTO)
        return fail(err, ERR_INVALID, "precision %d is not a Precision", (int)message->precision);
    *options = (struct program_options){
        .backend = message->backend == INFERD__V1__BACKEND__BACKEND_REFERENCE ? BACKEND_REFERENCE
                                                                              : BACKEND_TUNED,
        .precision = (enum precision)message->precision,
        .keep_fp32 = (const char *const *)message->keep_fp32,
        .keep_fp32_count = message->n_keep_fp32,
        .debug = message->debug,
    };
    return true;
}

static Inferd__V1__Backend write_backend(enum backend backend)
{
    return backend == BACKEND_TUNED ? INFERD__V1__BACKEND__BACKEND_TUNED
                                    : INFERD__V1__BACKEND__BACKEND_REFERENCE;
}

static char **write_texts(struct builder *builder, const char *const *texts, size_t count)
{
    char **written = builder_array(builder, count, sizeof *written);
    for (size_t i = 0; written && i < count; i++)
        written[i] = builder_text(builder, texts[i]);
    return written;
}

char **write_names(struct builder *builder, const struct name_list *names, size_t *count)
{
    *count = 0;
    for (const struct name_list *item = names; item; item = item->next)
        ++*count;
    char **written = builder_array(builder, *count, sizeof *written);
    /* The list has the last to be fused first. */
    for (size_t i = *count; written && names; names = names->next)
        written[--i] = builder_text(builder, names->name);
    return written;
}

static Inferd__V1__OptimizeOptions *write_options(struct builder *builder,
                                                  const struct program_options *options)
{
    Inferd__V1__OptimizeOptions *message =
        builder_message(builder, &inferd__v1__optimize_options__descriptor);
    if (!message)
        return NULL;
    message->backend = write_backend(options->backend);
    message->precision = (Inferd__V1__Precision)options->precision;
    message->debug = options->debug;
    message->keep_fp32 = write_texts(builder, options->keep_fp32, options->keep_fp32_count);
    message->n_keep_fp32 = options->keep_fp32_count;
    message->keep_bf16 = write_texts(builder, options->keep_bf16, options->keep_bf16_count);
    message->n_keep_bf16 = options->keep_bf16_count;
    return message;
}

/* Tensors */

static Inferd__V1__Quantization *write_quant(struct builder *builder, const struct quant *quant)
{
    Inferd__V1__Quantization *message =
        quant ? builder_message(builder, &inferd__v1__quantization__descriptor) : NULL;
    if (!message)
        return NULL;
    message->scales = (float *)quant->scales;
    message->n_scales = quant->count;
    message->zero_points = (int32_t *)quant->zero_points;
    message->n_zero_points = quant->zero_points ? quant->count : 0;
    message->axis = quant->axis;
    return message;
}

Inferd__V1__Tensor *write_tensor_header(struct builder *builder, const char *name,
                                        const struct tensor *tensor)
{
    Inferd__V1__Tensor *message = builder_message(builder, &inferd__v1__tensor__descriptor);
    if (!message)
        return NULL;
    message->name = builder_text(builder, name);
    message->type = (Inferd__V1__DataType)tensor->type;
    message->shape = (int64_t *)tensor->shape.dims;
    message->n_shape = (size_t)tensor->shape.rank;
    message->quantization = write_quant(builder, tensor->quant);
    return message;
}

struct attachment *write_tensors(struct builder *builder, uint32_t number,
                                 const struct named_tensor *tensors, size_t count)
{
    struct attachment *attachments = builder_array(builder, count, sizeof *attachments);
    for (size_t i = 0; attachments && i < count; i++) {
        const struct tensor *tensor = &tensors[i].tensor;
        const Inferd__V1__Tensor *message = write_tensor_header(builder, tensors[i].name, tensor);
        if (!message)
            return NULL;
        attachments[i] = (struct attachment){number, tensor, &message->base, TENSOR_DATA_FIELD};
    }
    return attachments;
}

Inferd__V1__Summary *write_summary(struct builder *builder, const struct summary *summary)
{
    Inferd__V1__Summary *message = builder_message(builder, &inferd__v1__summary__descriptor);
    if (!message)
        return NULL;
    message->min = summary->min;
    message->max = summary->max;
    message->mean = summary->mean;
    message->nan_count = summary->nans;
    message->infinity_count = summary->infinities;
    return message;
}

/* `names` may be NULL. */
static Inferd__V1__Shape *write_shape(struct builder *builder, const struct shape *shape,
                                      const char *const *names)
{
    Inferd__V1__Shape *message = builder_message(builder, &inferd__v1__shape__descriptor);
    if (!message)
        return NULL;
    message->dims = (int64_t *)shape->dims;
    message->n_dims = (size_t)shape->rank;
    for (int i = 0; names && i < shape->rank; i++)
        if (names[i])
            message->n_names = message->n_dims;
    if (names)
        message->names = write_texts(builder, names, message->n_names);
    return message;
}

Inferd__V1__TensorInfo *write_slot(struct builder *builder, const struct slot *slot)
{
    Inferd__V1__TensorInfo *message =
        builder_message(builder, &inferd__v1__tensor_info__descriptor);
    if (!message)
        return NULL;
    message->name = builder_text(builder, slot->name);
    message->type = (Inferd__V1__DataType)slot->tensor.type;
    message->shape = slot->shaped ? write_shape(builder, &slot->tensor.shape, NULL) : NULL;
    message->quantization = write_quant(builder, slot->tensor.quant);
    return message;
}

/* With `shapes`, those stand in for the declared ones. */
static Inferd__V1__TensorInfo **write_ports(struct builder *builder, const struct port *ports,
                                            const struct shape *shapes, size_t count)
{
    Inferd__V1__TensorInfo **messages =
        builder_messages(builder, &inferd__v1__tensor_info__descriptor, count);
    for (size_t i = 0; messages && i < count; i++) {
        const struct declaration *declared = &ports[i].declared;
        messages[i]->name = builder_text(builder, ports[i].name);
        messages[i]->alias = builder_text(builder, ports[i].alias);
        messages[i]->type = (Inferd__V1__DataType)declared->type;
        messages[i]->quantization = write_quant(builder, ports[i].quant);
        if (shapes)
            messages[i]->shape = write_shape(builder, &shapes[i], NULL);
        else if (declared->has_shape)
            messages[i]->shape = write_shape(builder, &declared->shape, declared->dim_names);
    }
    return messages;
}

/* Models */

void list_signatures(struct builder *builder, const struct model *model,
                     Inferd__V1__ModelInfo *message)
{
    const struct model_source *source = model->source;
    char **keys = builder_array(builder, source->other_count + 1, sizeof *keys);
    if (!message || !keys || !source->signature_key)
        return;
    message->signatures = keys;
    message->n_signatures = 1;
    keys[0] = builder_text(builder, source->signature_key);
    for (size_t i = 0; i < source->other_count; i++)
        if (source->others[i].model)
            keys[message->n_signatures++] = builder_text(builder, source->others[i].key);
}

Inferd__V1__ModelInfo *write_model_info(struct builder *builder, const struct model *model)
{
    Inferd__V1__ModelInfo *message = builder_message(builder, &inferd__v1__model_info__descriptor);
    if (!message)
        return NULL;
    const struct program_info *info = program_info(model->program);
    message->name = builder_text(builder, model->name);
    message->version = builder_decimal(builder, model->version);
    message->format = builder_text(builder, model->format);
    message->inputs = write_ports(builder, info->inputs, NULL, info->input_count);
    message->n_inputs = info->input_count;
    message->outputs = write_ports(builder, info->outputs, NULL, info->output_count);
    message->n_outputs = info->output_count;
    message->options = write_options(builder, &model->options);
    message->persistent = model->persistent;
    message->warnings = write_texts(builder, info->warnings, info->warning_count);
    message->n_warnings = info->warning_count;
    const char *obstacle;
    message->batched = model_is_batched(model, &obstacle);
    message->unbatched_reason = builder_text(builder, obstacle);
    message->signature = builder_text(builder, model->source->signature_key);
    list_signatures(builder, model, message);
    return message;
}

void add_origin(struct builder *builder, struct catalog *catalog, Inferd__V1__ModelInfo *message)
{
    if (!message)
        return;
    struct origin origin;
    builder->failed |= !catalog_origin(catalog, message->name, builder->arena, &origin);
    message->source = builder_text(builder, origin.source);
    message->copy_of = builder_text(builder, origin.copy_of);
    message->hides = builder_text(builder, origin.hides);
}

static Inferd__V1__OptimizeReport__Pass **write_passes(struct builder *builder,
                                                       const struct program_info *info)
{
    Inferd__V1__OptimizeReport__Pass **messages =
        builder_messages(builder, &inferd__v1__optimize_report__pass__descriptor, info->pass_count);
    for (size_t i = 0; messages && i < info->pass_count; i++) {
        messages[i]->name = builder_text(builder, info->passes[i].name);
        messages[i]->rewrites = info->passes[i].rewrites;
    }
    return messages;
}

static void write_layer(struct builder *builder, const struct layer_report *layer,
                        Inferd__V1__OptimizeReport__PlannedLayer *message)
{
    message->name = builder_text(builder, layer->name);
    message->op = builder_text(builder, layer->op);
    message->type = (Inferd__V1__DataType)layer->type;
    message->backend = write_backend(layer->backend);
    message->kernel = builder_text(builder, layer->kernel);
    message->fallback_reason = builder_text(builder, layer->fallback);
    message->replaced = write_names(builder, layer->replaced, &message->n_replaced);
}

static Inferd__V1__OptimizeReport__Memory *write_memory(struct builder *builder,
                                                        const struct program_info *info)
{
    Inferd__V1__OptimizeReport__Memory *message =
        builder_message(builder, &inferd__v1__optimize_report__memory__descriptor);
    if (!message)
        return NULL;
    message->weight_bytes = info->weight_bytes;
    message->arena_bytes = info->arena_bytes;
    return message;
}

Inferd__V1__OptimizeReport *write_report(struct builder *builder, const struct model *before,
                                         const struct model *after)
{
    Inferd__V1__OptimizeReport *message =
        builder_message(builder, &inferd__v1__optimize_report__descriptor);
    if (!message)
        return NULL;
    const struct program_info *info = program_info(after->program);
    message->model = write_model_info(builder, after);
    message->n_planned_inputs = info->planned_shapes ? info->input_count : 0;
    message->planned_inputs =
        write_ports(builder, info->inputs, info->planned_shapes, message->n_planned_inputs);
    message->passes = write_passes(builder, info);
    message->n_passes = info->pass_count;
    message->layers = builder_messages(
        builder, &inferd__v1__optimize_report__planned_layer__descriptor, info->layer_count);
    message->n_layers = info->layer_count;
    for (size_t i = 0; message->layers && i < info->layer_count; i++)
        write_layer(builder, &info->layers[i], message->layers[i]);
    message->before = write_memory(builder, program_info(before->program));
    message->after = write_memory(builder, info);
    return message;
}
