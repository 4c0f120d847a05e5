#include "ops/quant/block_weights.h"

#include <inttypes.h>

#include "ops/polled.h"
#include "ops/tensor/codec.h"

void block_weights_lay_out(struct block_weights *w, const struct shape *codes,
                           const struct shape *scales, const struct shape *zero_points, int axis,
                           int64_t block)
{
    const int rank = w->rank = codes->rank;
    for (int i = 0; i < rank; i++) {
        const int64_t own = i == axis && block > 0 ? block : 1;
        w->axes[i] = (struct block_axis){
            .size = codes->dims[i],
            .block = scales->dims[i] == 1 && own == 1 ? WHOLE_AXIS : own,
            .code_step = shape_span(codes, i + 1, rank),
            .scale_step = shape_span(scales, i + 1, rank),
            .zero_step = shape_span(zero_points, i + 1, rank),
        };
    }
}

struct block_weights block_weights_dequantised(const struct node *n, int codes)
{
    struct block_weights w = {n->in[codes], n->in[BLOCK_SCALES], node_input(n, BLOCK_ZERO_POINTS),
                              .format = (int)n->in[codes]->type};
    const struct shape *shape = &w.codes->shape;
    const bool is_single = tensor_count(w.scales) == 1;
    const int axis = (int)attr_int(n, "quantize_axis", 0);
    const int64_t block = is_single ? 0 : attr_int(n, "block_size", 0);
    struct shape scales = w.scales->shape;
    if (block == 0) {
        scales.rank = shape->rank;
        for (int i = 0; i < shape->rank; i++)
            scales.dims[i] = i == axis ? tensor_count(w.scales) : 1;
    }
    /* A block that is as long as its axis is one scale for each channel. */
    block_weights_lay_out(&w, shape, &scales, &scales, axis, block < shape->dims[axis] ? block : 0);
    return w;
}

bool require_block_size(int64_t block, struct error *err)
{
    return (block >= 16 && block <= 1 << 30 && (block & (block - 1)) == 0) ||
           fail(err, ERR_INVALID,
                "expected a block_size that is a power of two from 16 to 2^30, got %" PRId64,
                block);
}

bool unsigned_format(int64_t bits, int *format, struct error *err)
{
    *format = bits == 2 ? DT_U2 : bits == 4 ? DT_U4 : DT_U8;
    return bits == 2 || bits == 4 || bits == 8 ||
           fail(err, ERR_UNSUPPORTED, "attribute \"bits\" is %" PRId64 "; supported: 2, 4 and 8",
                bits);
}

bool block_weights_check_groups(const struct block_weights *w, struct error *err)
{
    if (!w->groups)
        return true;
    const struct block_axis *last = &w->axes[w->rank - 1];
    const int64_t count = (int64_t)divide_up(last->size, last->block);
    const int32_t *groups = w->groups->data;
    FOR_EACH_POLLED (i, last->size)
        if (groups[i] < 0 || groups[i] >= count)
            return fail(err, ERR_INVALID,
                        "element %" PRId64 " of g_idx is %" PRId32 ", but there are %" PRId64
                        " blocks",
                        i, groups[i], count);
    return true;
}

float block_parameter(const struct tensor *tensor, const struct block_format *format, int64_t index)
{
    if (!format)
        return tensor->type == DT_F32 ? ((const float *)tensor->data)[index]
                                      : (float)tensor_get(tensor, index);
    uint8_t code;
    format->unpack(format, tensor->data, index, 1, 1, &code);
    return format_value(format, code);
}

void block_reader_init(struct block_reader *reader, const struct block_weights *w)
{
    reader->weights = *w;
    format_values(block_format_of(w->format), reader->values);
}

void block_read_run(const struct block_reader *reader, const int64_t *index, int64_t count,
                    double *weights, float *scale)
{
    const struct block_weights *w = &reader->weights;
    const struct block_axis *last = &w->axes[w->rank - 1];
    const int64_t first = index[w->rank - 1];
    int64_t code_at = first * last->code_step, scale_at = 0, zero_at = 0;
    for (int i = 0; i < w->rank - 1; i++) {
        const struct block_axis *axis = &w->axes[i];
        code_at += index[i] * axis->code_step;
        scale_at += index[i] / axis->block * axis->scale_step;
        zero_at += index[i] / axis->block * axis->zero_step;
    }
    uint8_t codes[BLOCK_RUN];
    const struct block_format *format = block_format_of(w->format);
    format->unpack(format, w->codes->data, code_at, last->code_step, count, codes);

    const int32_t *groups = w->groups ? w->groups->data : NULL;
    for (int64_t i = 0; i < count;) {
        const int64_t block = groups ? groups[first + i] : (first + i) / last->block;
        const int64_t end = groups ? i + 1 : MIN(count, (block + 1) * last->block - first);
        const float zero_point = w->zero_points
                                     ? block_parameter(w->zero_points, zero_point_format(w),
                                                       zero_at + block * last->zero_step)
                                     : w->zero_point;
        const float own = block_parameter(w->scales, NULL, scale_at + block * last->scale_step);
        const double factor = scale ? 1 : own;
        if (scale)
            *scale = own;
        for (; i < end; i++)
            weights[i] = (reader->values[codes[i]] - zero_point) * factor;
    }
    checkpoint_poll(count);
}
