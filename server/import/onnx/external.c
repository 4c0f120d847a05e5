/* Tensors whose bytes are in files beside the model. */
#include <string.h>

#include "base/path.h"
#include "import/onnx/importer.h"
#include "import/tensors.h"

/* Different tensors may overlap, but must not multiply a file in memory without bound. */
enum { MAX_COPIES = 4 };

struct data_file {
    struct file *content; /* NULL if it could not be opened */
    const char *failure;
    enum error_code code;
    uint64_t copied;
};

struct external_range {
    const char *path;
    size_t offset, length;
};

static bool parse_size(const char *key, const char *text, size_t *size, struct error *err)
{
    bool valid = *text != '\0';
    *size = 0;
    for (const char *digit = text; valid && *digit; digit++)
        valid = *digit >= '0' && *digit <= '9' && checked_mul(*size, 10, size) &&
                checked_add(*size, *digit - '0', size);
    return valid ||
           fail(err, ERR_INVALID, "expected a number as the external %s, got \"%.60s\"", key, text);
}

static bool read_range(const Onnx__Tensor *message, const struct tensor *tensor,
                       struct external_range *range, struct error *err)
{
    *range = (struct external_range){.path = "", .length = tensor_bytes(tensor)};
    for (size_t i = 0; i < message->n_external_data; i++) {
        const char *key = or_empty(message->external_data[i]->key);
        const char *value = or_empty(message->external_data[i]->value);
        if (strcmp(key, "location") == 0)
            range->path = value;
        if ((strcmp(key, "offset") == 0 && !parse_size(key, value, &range->offset, err)) ||
            (strcmp(key, "length") == 0 && !parse_size(key, value, &range->length, err)))
            return false;
    }
    if (!*range->path)
        return fail(err, ERR_INVALID, "its external data has no location");
    if (!path_stays_inside(range->path))
        return fail(err, ERR_INVALID,
                    "external data must be inside the model's folder, but the path is \"%.200s\"",
                    range->path);
    return constant_check_size(tensor, range->length, err);
}

static bool open_file(struct importer *importer, const char *path, struct data_file *file,
                      struct error *err)
{
    const struct model_files *files = importer->files;
    struct error cause;
    error_set(&cause, ERR_INVALID, "it did not come with the model");
    file->content = files->open_beside ? files->open_beside(files->context, path, &cause) : NULL;
    if (file->content)
        return true;
    file->code = cause.code;
    file->failure = arena_string(&importer->scratch, cause.message);
    return file->failure || fail_memory(err);
}

/* Each file is opened once, even if that fails. */
static struct data_file *find_file(struct importer *importer, const char *path, struct error *err)
{
    struct data_file *file = map_get(&importer->data_files, path);
    if (!file) {
        file = arena_alloc(&importer->scratch, sizeof *file);
        if (!(file ? open_file(importer, path, file, err) : fail_memory(err)))
            return NULL;
        onnx_put(importer, &importer->data_files, path, file);
    }
    if (file->content)
        return file;
    return fail_null(err, file->code, "external data file \"%.200s\": %s", path, file->failure);
}

/* Each range gets a blob of its own, since a blob's id stands for one constant. */
static struct blob *take_range(struct importer *importer, const struct external_range *range,
                               size_t alignment, struct error *err)
{
    struct data_file *file = find_file(importer, range->path, err);
    if (!file)
        return NULL;
    size_t size = file->content->size;
    if (range->offset > size || range->length > size - range->offset)
        return fail_null(
            err, ERR_INVALID,
            "it takes %zu bytes from offset %zu of \"%.200s\", which has only %zu and may be "
            "cut off",
            range->length, range->offset, range->path, size);
    file->copied += range->length;
    if (file->copied > (uint64_t)size * MAX_COPIES)
        return fail_null(err, ERR_EXHAUSTED,
                         "the tensors in \"%.200s\" add up to over %d times its size", range->path,
                         MAX_COPIES);
    struct blob *blob = file_range(file->content, range->offset, range->length, alignment, err);
    return blob && onnx_hold(importer, blob, err) ? blob : NULL;
}

struct blob *onnx_read_external(struct importer *importer, const Onnx__Tensor *message,
                                const struct tensor *tensor, struct error *err)
{
    struct external_range range;
    if (!read_range(message, tensor, &range, err))
        return NULL;
    /* Tied weights name one range many times, and share its copy. */
    const char *key = arena_printf(&importer->scratch, "%zu %d %s %s", range.offset, tensor->type,
                                   shape_text(&tensor->shape).chars, range.path);
    struct blob *blob = key ? map_get(&importer->data_ranges, key) : NULL;
    if (!blob) {
        blob = take_range(importer, &range, dtype_bytes(tensor->type, 1), err);
        if (blob)
            onnx_put(importer, &importer->data_ranges, key, blob);
    }
    return blob_ref(blob);
}
