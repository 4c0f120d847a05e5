#include "serving/inputs.h"

#include <inttypes.h>

#include "base/checked.h"
#include "base/text.h"
#include "ops/tensor/strings.h"

static void list_port(struct text *list, const struct port *port)
{
    text_add_item(list, "\"%s\"", port->name);
    if (port->alias)
        text_add(list, " (or \"%s\")", port->alias);
}

static bool port_find(const struct map *by_name, const struct port *ports, size_t count,
                      const char *role, const char *name, size_t *index, struct error *err)
{
    const struct port *port = map_get(by_name, name);
    if (port) {
        *index = (size_t)(port - ports);
        return true;
    }
    struct text names = {0};
    for (size_t i = 0; i < count; i++)
        list_port(&names, &ports[i]);
    return fail(err, ERR_INVALID, "the model has no %s \"%.150s\"; its %ss are: %s", role, name,
                role, count ? names.chars : "none");
}

bool output_find(const struct model *model, const char *name, size_t *index, struct error *err)
{
    const struct ports *ports = &model->ports;
    return port_find(&model->outputs_by_name, ports->outputs, ports->output_count, "output", name,
                     index, err);
}

static bool check_size(const struct tensor *tensor, size_t size, struct error *err)
{
    if (tensor->type != DT_STRING)
        return size == tensor_bytes(tensor) ||
               fail(err, ERR_INVALID, "expected %zu bytes for %s %s, got %zu", tensor_bytes(tensor),
                    dtype_name(tensor->type), shape_text(&tensor->shape).chars, size);
    return size / STRING_PREFIX_BYTES >= (size_t)tensor_count(tensor) ||
           fail(err, ERR_INVALID,
                "expected %" PRId64 " strings for shape %s, each after its length of 4 bytes, but "
                "got only %zu bytes",
                tensor_count(tensor), shape_text(&tensor->shape).chars, size);
}

bool inputs_add(const struct model *model, struct tensor *inputs, struct span *wires,
                const struct offered_input *offered, struct error *err)
{
    static const int64_t no_data; /* gives empty tensors an address */
    const struct ports *ports = &model->ports;
    size_t index = 0;
    bool implied = ports->input_count == 1 && !*offered->name;
    if (!implied && !port_find(&model->inputs_by_name, ports->inputs, ports->input_count, "input",
                               offered->name, &index, err))
        return false;
    const struct port *port = &ports->inputs[index];
    if (inputs[index].type != DT_NONE)
        return fail(err, ERR_INVALID, "input \"%s\" is given twice", port->name);

    struct tensor tensor = {.type = offered->type,
                            .data = (void *)(offered->size ? offered->data : &no_data)};
    if (!shape_make(&tensor.shape, offered->dims, offered->rank, err))
        return wrap(err, "input \"%s\"", port->name);
    if (model->input_views[index].takes_column && tensor.shape.rank == 2 &&
        tensor.shape.dims[1] == 1)
        tensor.shape = (struct shape){1, {tensor.shape.dims[0]}};
    if (!port_accepts(port, &tensor, err))
        return false;
    if (!check_size(&tensor, offered->size, err))
        return wrap(err, "input \"%s\"", port->name);
    if (tensor.type == DT_STRING) {
        wires[index] = (struct span){tensor.data, offered->size};
        tensor.data = NULL;
    }
    inputs[index] = tensor;
    return true;
}

bool inputs_complete(const struct model *model, struct tensor *inputs, struct error *err)
{
    const struct ports *ports = &model->ports;
    for (size_t i = 0; i < ports->input_count; i++)
        if (inputs[i].type == DT_NONE && model->input_views[i].fallback)
            inputs[i] = *model->input_views[i].fallback;
    size_t first = 0;
    while (first < ports->input_count && inputs[first].type != DT_NONE)
        first++;
    if (first == ports->input_count)
        return true;
    struct text missing = {0};
    for (size_t i = first; i < ports->input_count; i++)
        if (inputs[i].type == DT_NONE)
            list_port(&missing, &ports->inputs[i]);
    return fail(err, ERR_INVALID, "missing input: %s", missing.chars);
}

static bool check_bools(const struct tensor *tensor, struct error *err)
{
    const uint8_t *bytes = tensor->data;
    size_t count = tensor_bytes(tensor);
    /* Blocks of a fixed length let the compiler use vectors. */
    enum { BLOCK = 1024 };
    size_t sound = 0;
    for (; sound + BLOCK <= count; sound += BLOCK) {
        const uint8_t *at = bytes + sound;
        uint8_t seen = 0;
        for (size_t i = 0; i < BLOCK / 4; i++)
            seen |= at[i] | at[i + BLOCK / 4] | at[i + BLOCK / 2] | at[i + 3 * BLOCK / 4];
        if (seen > 1)
            break;
    }
    for (size_t i = sound; i < count; i++)
        if (bytes[i] > 1)
            return fail(err, ERR_INVALID, "expected 0 or 1 for a BOOL, got %d at element %zu",
                        bytes[i], i);
    return true;
}

static bool find_strings(struct tensor *input, struct span wire, struct arena *arena,
                         struct error *err)
{
    struct tensor found = *input;
    found.data = arena_alloc(arena, tensor_bytes(input));
    if (!found.data)
        return fail_memory(err);
    if (!strings_from_wire(&found, wire.data, wire.size, err))
        return false;
    *input = found;
    return true;
}

static bool is_misaligned(const struct tensor *input)
{
    return (uintptr_t)input->data % MAX(dtype_bytes(input->type, 1), 1) != 0;
}

static bool prepare(struct tensor *input, struct span wire, struct arena *arena, struct error *err)
{
    if (input->type == DT_STRING)
        return input->data || find_strings(input, wire, arena, err);
    if (input->type == DT_BOOL)
        return check_bools(input, err);
    void *aligned =
        is_misaligned(input) ? arena_copy(arena, input->data, tensor_bytes(input)) : input->data;
    if (!aligned)
        return fail_memory(err);
    input->data = aligned;
    return true;
}

bool inputs_prepare(const struct model *model, struct tensor *inputs, const struct span *wires,
                    struct arena *arena, struct error *err)
{
    for (size_t i = 0; i < model->ports.input_count; i++)
        if (!prepare(&inputs[i], wires[i], arena, err))
            return wrap(err, "input \"%s\"", model->ports.inputs[i].name);
    return true;
}

size_t inputs_prepared_bytes(const struct model *model, const struct tensor *inputs)
{
    size_t bytes = 0;
    for (size_t i = 0; i < model->ports.input_count; i++)
        bytes += !inputs[i].data || is_misaligned(&inputs[i]) ? tensor_bytes(&inputs[i]) : 0;
    return bytes;
}
