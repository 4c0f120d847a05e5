#include "cli/render/model.h"

#include <stdio.h>

#include "cli/problem.h"
#include "cli/render/table.h"
#include "cli/text.h"

const char *quantization_text(const struct inferd_quantization *quantization)
{
    if (!quantization)
        return "";
    if (quantization->count > 1)
        return format("%zu scales along axis %d", quantization->count, quantization->axis);
    return format("scale %g, zero point %d", quantization->scales[0], quantization->zero_points[0]);
}

static void add_tensors(struct table *table, const char *role, const struct inferd_tensor *tensors,
                        const char *const *aliases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct inferd_tensor *tensor = &tensors[i];
        table_add(table, role,
                  *aliases[i] ? format("%s (%s)", tensor->name, aliases[i]) : tensor->name,
                  inferd_type_name(tensor->type), shape_text(tensor),
                  quantization_text(tensor->quantization));
    }
}

static void print_signatures(const struct inferd_model *model)
{
    if (model->signature_count > 1)
        puts(printable(format("Signature: %s, of %s", model->signature,
                              join(model->signatures, model->signature_count))));
    else if (*model->signature)
        printf("Signature: %s\n", printable(model->signature));
}

const char *options_text(const struct inferd_model *model)
{
    const char *precision =
        model->precision ? format(", %s", inferd_precision_name(model->precision)) : "";
    return format("%s backend%s%s", inferd_backend_name(model->backend), precision,
                  model->debug ? ", debug" : "");
}

static void print_kept(const char *const *layers, size_t count, const char *type)
{
    if (count > 0)
        printf("Keeps %s in %s:\n", counted(count, "layer"), type);
    for (size_t i = 0; i < count; i++)
        printf("  %s\n", printable(layers[i]));
}

void model_print_kept(const struct inferd_model *model)
{
    print_kept(model->keep_fp32, model->keep_fp32_count, "fp32");
    print_kept(model->keep_bf16, model->keep_bf16_count, "bf16");
}

const char *source_text(const struct inferd_model *model)
{
    const char *source = *model->copy_of ? format("copy of %s", model->copy_of) : model->source;
    return *model->hides ? format("%s, which hides %s", source, model->hides) : source;
}

void model_print_serving(const struct inferd_model *model)
{
    if (model->batched)
        puts("Batched: yes");
    else if (*model->unbatched_reason)
        printf("Batched: no; %s\n", printable(model->unbatched_reason));
    if (*model->source)
        printf("Source: %s\n", printable(source_text(model)));
}

void model_print_warnings(const struct inferd_model *model)
{
    for (size_t i = 0; i < model->warning_count; i++)
        note_print("warning", model->warnings[i]);
}

void model_print(const char *verb, const struct inferd_model *model)
{
    puts(printable(format("%s%s (version %s, %s, %s)", verb, model->name, model->version,
                          model->format, options_text(model))));
    struct table table = {"  ", "lllll"};
    add_tensors(&table, "input", model->inputs, model->input_aliases, model->input_count);
    add_tensors(&table, "output", model->outputs, model->output_aliases, model->output_count);
    table_print(&table);
    print_signatures(model);
    model_print_kept(model);
    model_print_serving(model);
    if (!model->persistent)
        puts("It lasts until the daemon stops.");
    model_print_warnings(model);
}

const char *tensors_text(const struct inferd_tensor *tensors, size_t count)
{
    const char **texts = pool_array(count, sizeof *texts);
    for (size_t i = 0; i < count; i++)
        texts[i] = format("%s %s", tensors[i].name, tensor_text(&tensors[i]));
    return count > 0 ? join(texts, count) : "none";
}

static json_object *quantization_json(const struct inferd_quantization *quantization)
{
    json_object *object = json_object_new_object();
    json_object *scales = json_set(object, "scales", json_object_new_array());
    json_object *zero_points = json_set(object, "zero_points", json_object_new_array());
    for (size_t i = 0; i < quantization->count; i++) {
        json_push(scales, json_number(quantization->scales[i]));
        json_push(zero_points, json_number(quantization->zero_points[i]));
    }
    if (quantization->count > 1)
        json_set(object, "axis", json_number(quantization->axis));
    return object;
}

json_object *tensor_json(const struct inferd_tensor *tensor)
{
    json_object *object = json_object_new_object();
    json_set(object, "name", json_text(tensor->name));
    json_set(object, "type", json_text(inferd_type_name(tensor->type)));
    json_object *shape =
        json_set(object, "shape", tensor->rank < 0 ? NULL : json_object_new_array());
    for (int32_t i = 0; i < tensor->rank; i++)
        json_push(shape, json_number(tensor->shape[i]));
    if (tensor->dim_names)
        json_set(object, "dim_names", json_texts(tensor->dim_names, (size_t)tensor->rank));
    if (tensor->quantization)
        json_set(object, "quantization", quantization_json(tensor->quantization));
    return object;
}

json_object *tensors_json(const struct inferd_tensor *tensors, size_t count)
{
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < count; i++)
        json_push(array, tensor_json(&tensors[i]));
    return array;
}

static json_object *ports_json(const struct inferd_tensor *tensors, const char *const *aliases,
                               size_t count)
{
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        json_object *port = json_push(array, tensor_json(&tensors[i]));
        if (*aliases[i])
            json_set(port, "alias", json_text(aliases[i]));
    }
    return array;
}

json_object *model_json(const struct inferd_model *model)
{
    json_object *object = json_object_new_object();
    json_set(object, "name", json_text(model->name));
    json_set(object, "version", json_text(model->version));
    json_set(object, "format", json_text(model->format));
    json_set(object, "backend", json_text(inferd_backend_name(model->backend)));
    json_set(object, "precision", json_text(inferd_precision_name(model->precision)));
    json_set(object, "keep_fp32", json_texts(model->keep_fp32, model->keep_fp32_count));
    json_set(object, "keep_bf16", json_texts(model->keep_bf16, model->keep_bf16_count));
    json_set(object, "debug", json_object_new_boolean(model->debug));
    json_set(object, "persistent", json_object_new_boolean(model->persistent));
    json_set(object, "batched", json_object_new_boolean(model->batched));
    json_set(object, "unbatched_reason", json_text(model->unbatched_reason));
    json_set(object, "source", json_text(model->source));
    json_set(object, "copy_of", json_text(model->copy_of));
    json_set(object, "hides", json_text(model->hides));
    if (model->signature_count > 0) {
        json_set(object, "signature", json_text(model->signature));
        json_set(object, "signatures", json_texts(model->signatures, model->signature_count));
    }
    json_set(object, "inputs", ports_json(model->inputs, model->input_aliases, model->input_count));
    json_set(object, "outputs",
             ports_json(model->outputs, model->output_aliases, model->output_count));
    json_set(object, "warnings", json_texts(model->warnings, model->warning_count));
    return object;
}

json_object *layer_view_json(const struct inferd_layer_view *layer)
{
    json_object *object = json_object_new_object();
    json_set(object, "id", json_number(layer->id));
    json_set(object, "name", json_text(layer->name));
    json_set(object, "op", json_text(layer->op));
    json_set(object, "parameters", json_text(layer->parameters));
    json_set(object, "kernel", json_text(layer->kernel));
    json_set(object, "inserted", json_object_new_boolean(layer->inserted));
    json_set(object, "replaced", json_texts(layer->replaced, layer->replaced_count));
    json_object *inputs = json_set(object, "inputs", json_object_new_array());
    for (size_t i = 0; i < layer->input_count; i++) {
        json_object *input = json_push(inputs, tensor_json(&layer->inputs[i]->tensor));
        json_set(input, "source_id", json_number(layer->inputs[i]->source_id));
        json_set(input, "source_slot", json_number(layer->inputs[i]->source_slot));
    }
    json_set(object, "outputs", tensors_json(layer->outputs, layer->output_count));
    return object;
}

void json_set_summary(json_object *object, const struct inferd_summary *summary)
{
    json_set(object, "min", json_number(summary->min));
    json_set(object, "max", json_number(summary->max));
    json_set(object, "mean", json_number(summary->mean));
    json_set(object, "nan_count", json_number(summary->nan_count));
    json_set(object, "infinity_count", json_number(summary->infinity_count));
}
