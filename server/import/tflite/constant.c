/* The content of tensors. It is read when an operator first asks for it, so that weights enter the
 * graph only in the form that their layer needs. */
#include <inttypes.h>

#include "import/tensors.h"
#include "import/tflite/importer.h"

enum { TENSOR_BUFFER = 2, TENSOR_SPARSITY = 6, TENSOR_EXTERNAL_BUFFER = 10 };
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };

/* A model of over 2 GiB keeps its buffers after the FlatBuffer. An offset of 1 is a placeholder. */
static struct fb_vector buffer_content(struct fb_table buffer)
{
    uint64_t offset = fb_uint(buffer, BUFFER_OFFSET, sizeof(uint64_t));
    return offset > 1
               ? fb_range(buffer.reader, offset, fb_uint(buffer, BUFFER_SIZE, sizeof(uint64_t)))
               : fb_vector(buffer, BUFFER_DATA, 1);
}

void tfl_index_buffers(struct tfl_importer *importer, struct fb_vector buffers)
{
    importer->buffers = emit_alloc(&importer->emitter, buffers.count, sizeof(struct fb_vector));
    importer->blobs = emit_alloc(&importer->emitter, buffers.count, sizeof(struct blob *));
    if (!importer->buffers || !importer->blobs)
        return;
    importer->buffer_count = buffers.count;
    for (size_t i = 0; i < buffers.count; i++)
        importer->buffers[i] = buffer_content(fb_table_at(buffers, i));
}

void tfl_release_buffers(struct tfl_importer *importer)
{
    for (size_t i = 0; i < importer->buffer_count; i++)
        blob_unref(importer->blobs[i]);
}

/* The low half of a byte comes first. */
static bool unpack_nibbles(const struct blob *stored, struct tensor *tensor, struct error *err)
{
    size_t count = tensor_bytes(tensor);
    if (stored->size != divide_up(count, 2))
        return fail(err, ERR_INVALID, "INT4 %s takes %zu bytes, but the data has %zu",
                    shape_text(&tensor->shape).chars, divide_up(count, 2), stored->size);
    if (!constant_allocate(tensor, err))
        return false;
    const uint8_t *packed = stored->data;
    int8_t *unpacked = tensor->data;
    for (size_t i = 0; i < count; i++)
        unpacked[i] = (int8_t)((((packed[i / 2] >> (i % 2 * 4)) & 0xF) ^ 8) - 8);
    return true;
}

static bool decode_content(struct tfl_importer *importer, struct tfl_value *value,
                           struct blob *stored, struct error *err)
{
    struct tensor *tensor = &value->constant;
    const struct shape *shape = &value->declared.shape;
    *tensor = (struct tensor){.type = value->declared.type, .quant = value->quant};
    if (!shape_make(&tensor->shape, shape->dims, (size_t)shape->rank, err) ||
        !tensor_check_quant(tensor, true, err))
        return false;
    struct fb_table sparsity = fb_table(value->table, TENSOR_SPARSITY);
    bool sparse = sparsity.field_count > 0;
    if (sparse && (value->nibbles || tensor->type == DT_BOOL))
        return fail(err, ERR_UNSUPPORTED, "sparse INT4 or BOOL data");
    bool copies = sparse || value->nibbles || tensor->type == DT_BOOL;
    if (copies && !fb_spend(&importer->reader, tensor_bytes(tensor))) {
        *err = importer->reader.error;
        return false;
    }
    if (sparse)
        return tfl_densify(sparsity, stored, tensor, err);
    return value->nibbles ? unpack_nibbles(stored, tensor, err)
                          : constant_adopt(tensor, blob_ref(stored), err);
}

static struct blob *buffer_blob(struct file *file, struct fb_vector content, struct error *err)
{
    /* Tensors of several types may share a buffer, but an element's size divides the buffer's. */
    const size_t sizes = content.count | sizeof(int64_t);
    const size_t offset = content.count ? (size_t)(content.bytes - file->data) : 0;
    return file_range(file, offset, content.count, sizes & -sizes, err);
}

static bool read_content(struct tfl_importer *importer, struct tfl_value *value, uint64_t index,
                         struct error *err)
{
    if (fb_uint(value->table, TENSOR_EXTERNAL_BUFFER, sizeof(uint32_t)) != 0)
        return fail(err, ERR_UNSUPPORTED, "weights in a file beside a TFLite model");
    if (index >= importer->buffer_count)
        return index == 0 ||
               fail(err, ERR_INVALID, "expected the index of one of %zu buffers, got %" PRIu64,
                    importer->buffer_count, index);
    struct fb_vector content = importer->buffers[index];
    bool needs_data = shape_count(&value->declared.shape) != 0 &&
                      fb_table(value->table, TENSOR_SPARSITY).field_count == 0;
    if (content.count == 0 && needs_data)
        return true;
    struct blob **stored = &importer->blobs[index];
    if (!*stored)
        *stored = buffer_blob(importer->file, content, err);
    return *stored && decode_content(importer, value, *stored, err);
}

const struct tensor *tfl_constant_of(struct tfl_importer *importer, struct tfl_value *value)
{
    if (!value->constant.blob && !value->slot && !value->variable &&
        value->declared.type != DT_NONE) {
        struct problem_site outer = importer->problems.place;
        importer->problems.place = (struct problem_site){.kind = "tensor", .name = value->name};
        struct error err;
        uint64_t buffer = fb_uint(value->table, TENSOR_BUFFER, sizeof(uint32_t));
        if (!emit_check(&importer->emitter, read_content(importer, value, buffer, &err), &err))
            value->slot = UNKNOWN_SLOT;
        importer->problems.place = outer;
    }
    return value->constant.blob ? &value->constant : NULL;
}

struct slot *tfl_emit_constant(struct tfl_importer *importer, struct tfl_value *value,
                               const struct tensor *form)
{
    if (form->quant && !fb_spend(&importer->reader, form->quant->count * 2 * sizeof(float)))
        return UNKNOWN_SLOT;
    const char *name = value->name_is_used ? NULL : value->name;
    value->name_is_used = true;
    return emit_constant(&importer->emitter, name, form);
}

struct slot *tfl_slot_of(struct tfl_importer *importer, struct tfl_value *value)
{
    const struct tensor *constant = tfl_constant_of(importer, value);
    if (value->slot)
        return value->slot;
    if (constant) {
        value->slot = tfl_emit_constant(importer, value, constant);
        return value->slot;
    }
    if (value->variable)
        problem_add(&importer->problems, PROBLEM_FEATURE, "variable tensors");
    else if (tfl_is_usable(value))
        problem_add(&importer->problems, PROBLEM_MALFORMED,
                    "no input, buffer or earlier operator defines tensor \"%.120s\"", value->name);
    tfl_stand_in(importer, value);
    return value->slot;
}

void tfl_stand_in(struct tfl_importer *importer, struct tfl_value *value)
{
    struct declaration type_alone = {.type = value->declared.type};
    struct draft_port port = {value->name, &type_alone, value->quant, type_alone.type};
    value->slot = type_alone.type == DT_NONE ? UNKNOWN_SLOT : emit_input(&importer->emitter, &port);
}
