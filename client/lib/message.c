#include "lib/message.h"

#include <pb_decode.h>
#include <runtime.pb.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* How much is taken in before looking for an output's data, and so may be copied twice. */
enum { SCAN_STEP = 1024 };

bool message_allocate(struct message *message, size_t size)
{
    size_t padding = alignof(max_align_t) - size % alignof(max_align_t);
    uint8_t *allocation = malloc(padding + size);
    if (!allocation)
        return false;
    *message = (struct message){allocation, allocation + padding, size};
    return true;
}

void message_free(struct message *message)
{
    free(message->allocation);
    *message = (struct message){0};
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The number is 0 for a field that has no length. */
struct field_extent {
    uint32_t number;
    size_t start, end;
};

/* False if the field's head has not come yet, or is malformed, which decoding will report. */
static bool next_field(const struct message *message, struct field_extent *field)
{
    if (message->scanned >= message->filled)
        return false;
    pb_istream_t stream = pb_istream_from_buffer(message->data + message->scanned,
                                                 message->filled - message->scanned);
    pb_wire_type_t type = PB_WT_VARINT;
    uint32_t number = 0;
    uint32_t length = 0;
    if (!pb_decode_tag(&stream, &type, &number, &(bool){false}) ||
        !(type == PB_WT_STRING ? pb_decode_varint32(&stream, &length)
                               : pb_skip_field(&stream, type)))
        return false;
    size_t start = message->filled - stream.bytes_left;
    size_t limit = message->scanned < message->output_end ? message->output_end : message->size;
    *field = (struct field_extent){type == PB_WT_STRING ? number : 0, start, start + length};
    return start <= limit && length <= limit - start;
}

static bool open_gap(struct message *message, struct field_extent field, struct failure *failure)
{
    size_t index = message->outputs_seen - 1;
    if (index >= message->buffers.count || !message->buffers.items[index].data)
        return true;
    const struct inferd_buffer *buffer = &message->buffers.items[index];
    if (field.end - field.start > buffer->capacity)
        return fail(failure, INFERD_OUT_OF_RANGE, "output %zu has %zu bytes, and its buffer %zu",
                    index, field.end - field.start, buffer->capacity);
    size_t here = smaller(field.end, message->filled) - field.start;
    memcpy(buffer->data, message->data + field.start, here);
    message->gap_next = (uint8_t *)buffer->data + here;
    message->gap_end = field.end;
    return true;
}

static bool scan(struct message *message, struct failure *failure)
{
    struct field_extent field;
    while (next_field(message, &field)) {
        bool in_output = message->scanned < message->output_end;
        message->scanned = field.end;
        if (!in_output && field.number == inferd_v1_ExecuteResponse_outputs_tag) {
            message->outputs_seen++;
            message->output_end = field.end;
            message->scanned = field.start;
        } else if (in_output && field.number == inferd_v1_Tensor_data_tag &&
                   !open_gap(message, field, failure)) {
            return false;
        }
    }
    return true;
}

bool message_append(struct message *message, const uint8_t *data, size_t size,
                    struct failure *failure)
{
    bool diverts = message->buffers.count > 0;
    while (size > 0) {
        size_t part = 0;
        if (message->filled < message->gap_end) {
            part = smaller(size, message->gap_end - message->filled);
            memcpy(message->gap_next, data, part);
            message->gap_next += part;
        } else {
            part = diverts ? smaller(size, SCAN_STEP) : size;
            memcpy(message->data + message->filled, data, part);
        }
        message->filled += part;
        data += part;
        size -= part;
        if (diverts && !scan(message, failure))
            return false;
    }
    return true;
}
