/* Reads the frames of a gRPC-Web reply, and the ExecuteResponse in them. */
#include <pb_decode.h>
#include <string.h>

#include "exchange.h"

enum { FLAG_TRAILERS = 0x80, PART_WORDS = 8 };

struct progress {
    struct exchange *exchange;
    size_t outputs;
    struct inferd_tiny_output *output; /* that is being read */
    size_t scales;                     /* that it has */
};

/* Reads one value of a field, or skips it. */
typedef bool field_reader(pb_istream_t *stream, uint32_t field, pb_wire_type_t type,
                          struct progress *progress);

static bool read_encoded(pb_istream_t *stream, pb_byte_t *data, size_t size)
{
    return inferd_tiny_read_body(stream->state, data, size) == size;
}

static bool read_message(pb_istream_t *stream, field_reader *read, struct progress *progress)
{
    bool ok = true;
    while (ok && stream->bytes_left > 0) {
        pb_wire_type_t type = PB_WT_VARINT;
        uint32_t field = 0;
        ok = pb_decode_tag(stream, &type, &field, &(bool){false}) &&
             read(stream, field, type, progress);
    }
    return ok;
}

static bool read_nested(pb_istream_t *stream, field_reader *read, struct progress *progress)
{
    pb_istream_t inner;
    return pb_make_string_substream(stream, &inner) && read_message(&inner, read, progress) &&
           pb_close_string_substream(stream, &inner);
}

static bool read_packed(pb_istream_t *stream, uint32_t field, pb_wire_type_t type,
                        field_reader *read, struct progress *progress)
{
    pb_istream_t inner;
    bool ok = pb_make_string_substream(stream, &inner);
    while (ok && inner.bytes_left > 0)
        ok = read(&inner, field, type, progress);
    return ok && pb_close_string_substream(stream, &inner);
}

static bool read_quantization(pb_istream_t *stream, uint32_t field, pb_wire_type_t type,
                              struct progress *progress)
{
    uint64_t number = 0;
    if (type == PB_WT_STRING && (field == QUANTIZATION_SCALES || field == QUANTIZATION_ZERO_POINTS))
        return read_packed(stream, field, field == QUANTIZATION_SCALES ? PB_WT_32BIT : PB_WT_VARINT,
                           read_quantization, progress);
    if (field == QUANTIZATION_SCALES && type == PB_WT_32BIT) {
        progress->scales++;
        return pb_decode_fixed32(stream, &progress->output->scale);
    }
    if (field != QUANTIZATION_ZERO_POINTS || type != PB_WT_VARINT)
        return pb_skip_field(stream, type);
    bool ok = pb_decode_varint(stream, &number);
    progress->output->zero_point = (int32_t)number;
    return ok;
}

static bool read_data(pb_istream_t *stream, struct progress *progress)
{
    struct inferd_tiny_output *output = progress->output;
    uint32_t size = 0;
    /* Data that comes again would replace the first, which `write` cannot take back. */
    if (output->size > 0 || !pb_decode_varint32(stream, &size) || size > stream->bytes_left)
        return false;
    output->size = size;
    if (output->data && size > output->capacity)
        return inferd_tiny_fail(progress->exchange, INFERD_OUT_OF_RANGE,
                                "an output is larger than its capacity");
    if (output->data || !output->write)
        return pb_read(stream, output->data, size);

    uint64_t part[PART_WORDS];
    for (size_t done = 0; done < size; done += sizeof part) {
        size_t part_size = smaller(size - done, sizeof part);
        if (!pb_read(stream, (pb_byte_t *)part, part_size))
            return false;
        if (!output->write(output->context, done, part, part_size))
            return inferd_tiny_fail(progress->exchange, INFERD_CANCELLED,
                                    "an output cancelled the call");
    }
    return true;
}

static bool read_tensor(pb_istream_t *stream, uint32_t field, pb_wire_type_t type,
                        struct progress *progress)
{
    struct inferd_tiny_output *output = progress->output;
    if (type == PB_WT_STRING && field == TENSOR_DATA)
        return read_data(stream, progress);
    if (type == PB_WT_STRING && field == TENSOR_QUANTIZATION)
        return read_nested(stream, read_quantization, progress);
    if (type == PB_WT_STRING && field == TENSOR_SHAPE)
        return read_packed(stream, field, PB_WT_VARINT, read_tensor, progress);
    if (type != PB_WT_VARINT || (field != TENSOR_TYPE && field != TENSOR_SHAPE))
        return pb_skip_field(stream, type);

    uint64_t number = 0;
    if (!pb_decode_varint(stream, &number) ||
        number > (field == TENSOR_TYPE ? INT8_MAX : INT64_MAX))
        return false;
    if (field == TENSOR_TYPE)
        output->type = (enum inferd_type)number;
    else if (output->rank < INFERD_TINY_MAX_RANK)
        output->shape[output->rank++] = (int64_t)number;
    else
        return false;
    return true;
}

static bool holds_strings(const struct inferd_tiny_output *output, uint64_t count)
{
    const uint8_t *end = (const uint8_t *)output->data + output->size;
    size_t left = output->size;
    for (uint32_t length = 0; count > 0 && left >= sizeof length; count--) {
        memcpy(&length, end - left, sizeof length);
        if (length > left - sizeof length)
            return false;
        left -= sizeof length + length;
    }
    return count == 0 && left == 0;
}

/* So that the caller can trust the shape when it indexes the data. */
static bool is_consistent(const struct inferd_tiny_output *output)
{
    /* For strings, of the length before each. */
    static const uint8_t element_bits[] = {
        [INFERD_BOOL] = 8,     [INFERD_INT8] = 8,         [INFERD_UINT8] = 8,
        [INFERD_INT16] = 16,   [INFERD_UINT16] = 16,      [INFERD_FP16] = 16,
        [INFERD_BF16] = 16,    [INFERD_INT32] = 32,       [INFERD_UINT32] = 32,
        [INFERD_FP32] = 32,    [INFERD_INT64] = 64,       [INFERD_UINT64] = 64,
        [INFERD_FP64] = 64,    [INFERD_BYTES] = 32,       [INFERD_INT4] = 4,
        [INFERD_UINT4] = 4,    [INFERD_INT2] = 2,         [INFERD_UINT2] = 2,
        [INFERD_FP4_E2M1] = 4, [INFERD_FP6_E2M3] = 6,     [INFERD_FP6_E3M2] = 6,
        [INFERD_FP8_E8M0] = 8, [INFERD_FP8_E4M3FN] = 8,   [INFERD_FP8_E4M3FNUZ] = 8,
        [INFERD_FP8_E5M2] = 8, [INFERD_FP8_E5M2FNUZ] = 8,
    };
    if ((size_t)output->type >= sizeof element_bits || element_bits[output->type] == 0)
        return false;
    uint64_t count = 1;
    for (int32_t i = 0; i < output->rank; i++) { /* both factors are capped, so nothing wraps */
        count *= output->shape[i] < UINT32_MAX ? (uint64_t)output->shape[i] : UINT32_MAX;
        count = count < UINT32_MAX ? count : UINT32_MAX;
    }
    if (count == UINT32_MAX)
        return false;
    uint64_t size = (count * element_bits[output->type] + 7) / 8;
    if (output->type != INFERD_BYTES)
        return size == output->size;
    return output->data ? holds_strings(output, count) : size <= output->size;
}

static bool read_response(pb_istream_t *stream, uint32_t field, pb_wire_type_t type,
                          struct progress *progress)
{
    const struct inferd_tiny_request *request = progress->exchange->request;
    if (field != RESPONSE_OUTPUTS || type != PB_WT_STRING ||
        progress->outputs == request->output_count)
        return pb_skip_field(stream, type);
    struct inferd_tiny_output *output = &request->outputs[progress->outputs++];
    *output = (struct inferd_tiny_output){output->name, output->data, output->capacity,
                                          output->write, output->context};
    progress->output = output;
    progress->scales = 0;
    bool ok = read_nested(stream, read_tensor, progress) && is_consistent(output);
    if (progress->scales != 1) {
        output->scale = 0;
        output->zero_point = 0;
    }
    return ok;
}

static bool fail_malformed(struct exchange *exchange)
{
    return inferd_tiny_fail(exchange, INFERD_INTERNAL, "the reply is malformed or cut short");
}

bool inferd_tiny_read_reply(struct exchange *exchange)
{
    if (!inferd_tiny_read_head(exchange))
        return false;
    struct progress progress = {exchange};
    bool has_message = false;
    uint8_t prefix[PREFIX_SIZE];
    for (size_t got = 0; (got = inferd_tiny_read_body(exchange, prefix, sizeof prefix)) > 0;) {
        if (got < sizeof prefix)
            return fail_malformed(exchange);
        uint32_t size = (uint32_t)prefix[1] << 24 | (uint32_t)prefix[2] << 16 |
                        (uint32_t)prefix[3] << 8 | prefix[4];
        pb_istream_t stream = {.callback = read_encoded, .state = exchange, .bytes_left = size};
        if (prefix[0] == FLAG_TRAILERS
                ? !inferd_tiny_read_trailers(exchange, size)
                : prefix[0] != 0 || has_message || !read_message(&stream, read_response, &progress))
            return fail_malformed(exchange);
        has_message |= prefix[0] == 0;
    }
    if (exchange->failure != INFERD_OK || !exchange->has_status ||
        (exchange->status == INFERD_OK && !has_message))
        return fail_malformed(exchange);
    return exchange->status != INFERD_OK || progress.outputs == exchange->request->output_count ||
           inferd_tiny_fail(exchange, INFERD_INVALID_ARGUMENT,
                            "the model has fewer outputs than were asked for");
}
