#include "lib/decode_tensor.h"

#include <graph.pb.h>
#include <string.h>

#include "lib/tensor.h"

/* The repeated fields that Tensor and TensorInfo share. */
struct tensor_lists {
    struct field dims, scales, zero_points;
};

static struct tensor_lists tensor_lists(struct reply *reply)
{
    return (struct tensor_lists){
        .dims = numbers_of(reply, read_int64, int64_t),
        .scales = numbers_of(reply, read_float, float),
        .zero_points = numbers_of(reply, read_int32, int32_t),
    };
}

static inferd_v1_Quantization into_quantization(struct tensor_lists *lists)
{
    return (inferd_v1_Quantization){.scales = into_list(&lists->scales),
                                    .zero_points = into_list(&lists->zero_points)};
}

static bool set_quantization(pb_istream_t *stream, struct inferd_tensor *tensor,
                             const struct tensor_lists *lists, int32_t axis)
{
    size_t count = lists->scales.count;
    if (count == 0)
        return true;
    if (lists->zero_points.count != 0 && lists->zero_points.count != count)
        PB_RETURN_ERROR(stream, "scales and zero points differ in number");
    if (axis < 0 && tensor->rank > 0)
        axis += tensor->rank;
    if (count > 1 && tensor->rank != INFERD_RANK_UNKNOWN &&
        (axis < 0 || axis >= tensor->rank ||
         (tensor->shape[axis] != INFERD_DIM_FREE && (uint64_t)tensor->shape[axis] != count)))
        PB_RETURN_ERROR(stream, "the scales do not match their axis");

    struct reply *reply = lists->scales.reply;
    const int32_t *zero_points = lists->zero_points.items;
    if (!zero_points)
        zero_points = reply_allocate(reply, count * sizeof *zero_points);
    struct inferd_quantization *quantization = reply_allocate(reply, sizeof *quantization);
    if (!zero_points || !quantization)
        return false;
    *quantization = (struct inferd_quantization){count, lists->scales.items, zero_points, axis};
    tensor->quantization = quantization;
    return true;
}

bool read_port(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct port *port = out;
    struct inferd_tensor *tensor = &port->tensor;
    struct tensor_lists lists = tensor_lists(reply);
    struct field names = list_of(reply, read_string, char *);
    inferd_v1_TensorInfo message = {
        .name = into_string(reply, &tensor->name),
        .alias = into_string(reply, &port->alias),
        .shape = {.dims = into_list(&lists.dims), .names = into_list(&names)},
        .quantization = into_quantization(&lists),
    };
    if (!pb_decode(stream, inferd_v1_TensorInfo_fields, &message))
        return false;
    if (names.count != 0 && names.count != lists.dims.count)
        PB_RETURN_ERROR(stream, "dimensions and their names differ in number");

    tensor->type = (enum inferd_type)message.type;
    tensor->rank = message.has_shape ? (int32_t)lists.dims.count : INFERD_RANK_UNKNOWN;
    tensor->shape = lists.dims.items;
    tensor->dim_names = (const char *const *)names.items;
    for (int32_t i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] < INFERD_DIM_FREE)
            PB_RETURN_ERROR(stream, "a dimension is negative");
    return set_quantization(stream, tensor, &lists, message.quantization.axis);
}

bool read_description(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct port port = {0};
    if (!read_port(stream, reply, &port))
        return false;
    *(struct inferd_tensor *)out = port.tensor;
    return true;
}

/* Leaves the data in the message. A stream over a buffer keeps its position in `state`. */
static bool read_data(pb_istream_t *stream, struct reply *reply, void *out)
{
    /* nanopb passes a number on from its own stack. */
    const struct message *message = reply_message(reply);
    if ((uintptr_t)stream->state - (uintptr_t)message->data > message->size)
        PB_RETURN_ERROR(stream, "a tensor's data is not bytes");
    struct inferd_tensor *tensor = out;
    tensor->data = stream->state;
    tensor->size = stream->bytes_left;
    return pb_read(stream, NULL, stream->bytes_left);
}

static bool align_data(struct reply *reply, struct inferd_tensor *tensor)
{
    size_t alignment = inferd_type_size(tensor->type);
    if (tensor->data && (alignment == 0 || (uintptr_t)tensor->data % alignment == 0))
        return true;
    void *copy = reply_allocate(reply, tensor->size);
    if (copy && tensor->data)
        memcpy(copy, tensor->data, tensor->size);
    tensor->data = copy;
    return copy != NULL;
}

static bool read_any_tensor(pb_istream_t *stream, struct reply *reply, struct inferd_tensor *tensor,
                            bool needs_data)
{
    struct tensor_lists lists = tensor_lists(reply);
    inferd_v1_Tensor message = {
        .name = into_string(reply, &tensor->name),
        .shape = into_list(&lists.dims),
        .quantization = into_quantization(&lists),
        .data = into(reply, read_data, tensor),
    };
    if (!pb_decode(stream, inferd_v1_Tensor_fields, &message))
        return false;

    tensor->type = (enum inferd_type)message.type;
    tensor->rank = (int32_t)lists.dims.count;
    tensor->shape = lists.dims.items;
    size_t expected = 0;
    if (!type_is_known(tensor->type))
        PB_RETURN_ERROR(stream, "a tensor has a type that this library does not know");
    bool must_match = (needs_data || tensor->data) && tensor->type != INFERD_BYTES;
    if (!tensor_expected_size(tensor, &expected) || (must_match && expected != tensor->size))
        PB_RETURN_ERROR(stream, "a tensor's data does not match its shape");
    return set_quantization(stream, tensor, &lists, message.quantization.axis);
}

/* This waits for the data to be in its place, which may be the caller's buffer. */
static bool check_strings(pb_istream_t *stream, const struct inferd_tensor *tensor)
{
    if (tensor->type == INFERD_BYTES && !tensor_has_its_strings(tensor))
        PB_RETURN_ERROR(stream, "a tensor's strings do not match its shape");
    return true;
}

bool read_output(pb_istream_t *stream, struct reply *reply, void *out)
{
    return read_any_tensor(stream, reply, out, true);
}

bool read_tapped_tensor(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_tensor *tensor = out;
    return read_any_tensor(stream, reply, tensor, false) &&
           (!tensor->data || (align_data(reply, tensor) && check_strings(stream, tensor)));
}

bool place_outputs(pb_istream_t *stream, struct reply *reply, struct inferd_tensor *outputs,
                   size_t count)
{
    struct buffers buffers = reply_message(reply)->buffers;
    for (size_t i = 0; i < count; i++) {
        if (i < buffers.count && buffers.items[i].data) {
            if (outputs[i].size > buffers.items[i].capacity)
                PB_RETURN_ERROR(stream, "an output does not fit its buffer");
            outputs[i].data = buffers.items[i].data;
        } else if (!align_data(reply, &outputs[i])) {
            return false;
        }
        if (!check_strings(stream, &outputs[i]))
            return false;
    }
    return true;
}
