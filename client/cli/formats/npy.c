#include "cli/formats/npy.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/formats/compact.h"
#include "cli/formats/convert.h"
#include "cli/formats/element.h"
#include "cli/formats/encoding.h"
#include "cli/formats/strings.h"
#include "cli/problem.h"
#include "cli/text.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_SIZE = 6, VERSION_SIZE = 2, MAX_RANK = 64, ALIGNMENT = 64 };

static const struct {
    const char *code;
    enum inferd_type type;
} dtypes[] = {
    {"f2", INFERD_FP16},   {"f4", INFERD_FP32},   {"f8", INFERD_FP64},   {"i1", INFERD_INT8},
    {"i2", INFERD_INT16},  {"i4", INFERD_INT32},  {"i8", INFERD_INT64},  {"u1", INFERD_UINT8},
    {"u2", INFERD_UINT16}, {"u4", INFERD_UINT32}, {"u8", INFERD_UINT64}, {"b1", INFERD_BOOL},
    {"V2", INFERD_BF16}, /* as ml_dtypes saves it */
};
enum { DTYPE_COUNT = sizeof dtypes / sizeof *dtypes };

struct storage {
    bool big_endian, fortran_order;
    /* Each string is padded with zeros to `width` units: UTF-32 for str, and bytes for bytes. */
    size_t width, unit_size;
};

struct array {
    struct inferd_tensor tensor;
    struct storage storage;
    const struct inferd_string *strings; /* or NULL for numbers */
};

bool is_npy(struct bytes content)
{
    return starts_with(content, MAGIC);
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* The header is a Python dictionary. Returns where a key's value starts, or "". */
static const char *find_value(const char *header, const char *key)
{
    const char *found = strstr(header, format("'%s'", key));
    if (!found)
        found = strstr(header, format("\"%s\"", key));
    if (!found)
        return "";
    const char *colon = skip_spaces(found + strlen(key) + 2);
    return *colon == ':' ? skip_spaces(colon + 1) : "";
}

static bool parse_dtype(const char *text, struct inferd_tensor *tensor, struct storage *storage)
{
    if (*text == '[')
        return problem("it holds records, not plain numbers");
    if (*text != '\'' && *text != '"')
        return problem("its header has no dtype");
    const char *descr = format("%.*s", (int)strcspn(text + 1, "'\""), text + 1);
    const char *code = descr[0] && strchr("<>|=", descr[0]) ? descr + 1 : descr;
    storage->big_endian = descr[0] == '>';
    for (size_t i = 0; i < DTYPE_COUNT; i++)
        if (strcmp(code, dtypes[i].code) == 0)
            tensor->type = dtypes[i].type;
    double width = 0;
    if ((code[0] == 'U' || code[0] == 'S') && isdigit((unsigned char)code[1]) &&
        (width = strtod(code + 1, NULL)) >= 1 && width <= INT32_MAX) {
        tensor->type = INFERD_BYTES;
        storage->width = (size_t)width;
        storage->unit_size = code[0] == 'U' ? sizeof(uint32_t) : 1;
    }
    return tensor->type != INFERD_TYPE_UNSPECIFIED ||
           problem("its dtype '%s' is not a float, an integer, a bool or a string", descr) ||
           (code[0] == 'O' && advise("NumPy pickles objects. Save strings as array.astype(str)."));
}

static bool parse_shape(const char *text, struct inferd_tensor *tensor)
{
    int64_t *shape = pool_array(MAX_RANK, sizeof *shape);
    tensor->shape = shape;
    if (*text != '(')
        return problem("its header has no shape");
    for (text = skip_spaces(text + 1); *text != ')';) {
        char *end = NULL;
        errno = 0;
        long long size = strtoll(text, &end, 10);
        if (!isdigit((unsigned char)*text) || errno != 0 || tensor->rank == MAX_RANK)
            return problem("the shape in its header is malformed");
        shape[tensor->rank++] = size;
        text = skip_spaces(end + (*end == 'L')); /* Python 2 wrote 3L */
        if (*text != ',' && *text != ')')
            return problem("the shape in its header is malformed");
        text = skip_spaces(text + (*text == ','));
    }
    return true;
}

static bool parse_order(const char *text, struct storage *storage)
{
    storage->fortran_order = strncmp(text, "True", strlen("True")) == 0;
    return storage->fortran_order || strncmp(text, "False", strlen("False")) == 0 ||
           problem("its header has no fortran_order");
}

/* Leaves only the data in `content`. */
static bool take_header(struct bytes *content, const char **header)
{
    if (content->size < MAGIC_SIZE + VERSION_SIZE + sizeof(uint32_t))
        return problem("it ends inside its header");
    unsigned version = content->data[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return problem("it has .npy format version %u; versions 1 to 3 can be read", version);

    size_t length_size = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    size_t start = MAGIC_SIZE + VERSION_SIZE + length_size;
    uint32_t length = 0;
    memcpy(&length, content->data + MAGIC_SIZE + VERSION_SIZE, length_size);
    if (length > content->size - start)
        return problem("it ends inside its header");
    *header = memcpy(pool_array((size_t)length + 1, 1), content->data + start, length);
    *content = (struct bytes){content->data + start + length, content->size - start - length};
    return true;
}

/* Where the element at a row-major index lies in column-major order. */
static size_t fortran_index(const struct inferd_tensor *tensor, size_t index)
{
    size_t result = 0;
    for (int32_t axis = tensor->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)tensor->shape[axis];
        result = result * size + index % size;
        index /= size;
    }
    return result;
}

static void copy_elements(uint8_t *to, const uint8_t *from, const struct inferd_tensor *tensor,
                          struct storage storage)
{
    if (!storage.big_endian && !storage.fortran_order) {
        memcpy(to, from, tensor->size);
        return;
    }
    size_t size = inferd_type_size(tensor->type);
    for (size_t i = 0, count = element_count(tensor); i < count; i++) {
        const uint8_t *element =
            from + size * (storage.fortran_order ? fortran_index(tensor, i) : i);
        for (size_t byte = 0; byte < size; byte++)
            *to++ = element[storage.big_endian ? size - 1 - byte : byte];
    }
}

static bool read_strings(struct bytes content, struct inferd_tensor *tensor, struct storage storage)
{
    bool is_str = storage.unit_size > 1;
    if (is_str && !recode(content, storage.big_endian ? "UTF-32BE" : "UTF-32LE", &content))
        return false;
    size_t count = element_count(tensor);
    struct inferd_string *stored = pool_array(count, sizeof *stored);
    const char *next = (const char *)content.data;
    for (size_t i = 0; i < count; i++) {
        stored[i].data = next;
        for (size_t unit = 0; unit < storage.width; unit++) {
            bool is_padding = *next == '\0';
            next += is_str ? read_character(next, SIZE_MAX, &(uint32_t){0}) : 1;
            if (!is_padding)
                stored[i].size = (size_t)(next - stored[i].data);
        }
    }
    struct inferd_string *strings = pool_array(count, sizeof *strings);
    for (size_t i = 0; i < count; i++)
        strings[i] = stored[storage.fortran_order ? fortran_index(tensor, i) : i];
    return strings_store(tensor, strings);
}

bool npy_parse(struct bytes content, struct inferd_tensor *tensor)
{
    *tensor = (struct inferd_tensor){0};
    struct storage storage = {0};
    const char *header = NULL;
    if (!take_header(&content, &header) ||
        !parse_dtype(find_value(header, "descr"), tensor, &storage) ||
        !parse_shape(find_value(header, "shape"), tensor) ||
        !parse_order(find_value(header, "fortran_order"), &storage))
        return false;

    long double size = tensor->type == INFERD_BYTES
                           ? tensor_element_count(tensor) * storage.width * storage.unit_size
                           : tensor_byte_count(tensor);
    if (size != content.size)
        return problem("it has %zu bytes of data, and %s needs %.20Lg", content.size,
                       tensor_text(tensor), size);
    if (tensor->type == INFERD_BYTES)
        return read_strings(content, tensor, storage);
    uint8_t *data = tensor_allocate(tensor);
    if (data)
        copy_elements(data, content.data, tensor, storage);
    return data != NULL;
}

static const char *dictionary_for(const struct inferd_tensor *tensor, struct storage storage)
{
    const char *code = format("%c%zu", storage.unit_size > 1 ? 'U' : 'S', storage.width);
    size_t unit_size = storage.unit_size ? storage.unit_size : inferd_type_size(tensor->type);
    for (size_t i = 0; i < DTYPE_COUNT; i++)
        if (dtypes[i].type == tensor->type)
            code = dtypes[i].code;
    const char *dims = shape_text(tensor) + 1;
    return format("{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                  unit_size == 1 ? '|' : '<', code, (int)strlen(dims) - 1, dims,
                  tensor->rank == 1 ? "," : "");
}

static void write_string(FILE *stream, struct inferd_string string, struct storage storage)
{
    for (size_t unit = 0, at = 0; unit < storage.width; unit++) {
        uint32_t code = 0;
        if (at < string.size && storage.unit_size > 1)
            at += read_character(string.data + at, string.size - at, &code);
        else if (at < string.size)
            code = (uint8_t)string.data[at++];
        fwrite(&code, storage.unit_size, 1, stream); /* the low bytes come first */
    }
}

static void write_array(FILE *stream, const void *content)
{
    const struct array *array = content;
    const struct inferd_tensor *tensor = &array->tensor;
    const char *dictionary = dictionary_for(tensor, array->storage);
    size_t start = MAGIC_SIZE + VERSION_SIZE + sizeof(uint16_t);
    size_t end = (start + strlen(dictionary) + ALIGNMENT) / ALIGNMENT * ALIGNMENT;
    uint16_t length = (uint16_t)(end - start);
    fwrite(MAGIC "\1\0", 1, MAGIC_SIZE + VERSION_SIZE, stream);
    fwrite(&length, sizeof length, 1, stream);
    fprintf(stream, "%-*s\n", length - 1, dictionary);
    for (size_t i = 0; array->strings && i < element_count(tensor); i++)
        write_string(stream, array->strings[i], array->storage);
    if (!array->strings && tensor->size > 0)
        fwrite(tensor->data, 1, tensor->size, stream);
}

static bool lay_out_strings(struct array *array)
{
    const struct inferd_string *strings = array->strings = strings_of(&array->tensor);
    size_t count = element_count(&array->tensor);
    bool is_str = true;
    for (size_t i = 0; i < count; i++)
        is_str &= is_utf8(strings[i]);
    size_t widest = 1;
    for (size_t i = 0; i < count; i++) {
        if (strings[i].size > 0 && strings[i].data[strings[i].size - 1] == '\0')
            return problem("string %zu ends in NUL, which NumPy would drop", i) ||
                   advise("Read it with --json, and without --out.");
        size_t width = 0;
        for (size_t at = 0; at < strings[i].size; at++)
            width += !is_str || (strings[i].data[at] & 0xC0) != 0x80;
        widest = width > widest ? width : widest;
    }
    array->storage = (struct storage){.width = widest, .unit_size = is_str ? sizeof(uint32_t) : 1};
    return (long double)count * widest * array->storage.unit_size <= INT32_MAX ||
           problem("NumPy pads each string to the longest, which would take more than 2 GiB") ||
           advise("Read them with --json, and without --out.");
}

bool npy_write(const char *path, const struct inferd_tensor *tensor)
{
    struct array array = {*tensor};
    if (tensor->rank > MAX_RANK)
        return problem("cannot write %s: NumPy allows %d dimensions", path, MAX_RANK);
    if (tensor->type == INFERD_BYTES && !lay_out_strings(&array))
        return problem_in("cannot write %s", path);
    enum inferd_type wide = type_is_float(tensor->type)     ? INFERD_FP32
                            : type_lowest(tensor->type) < 0 ? INFERD_INT8
                                                            : INFERD_UINT8;
    if ((tensor->type == INFERD_BF16 || type_is_compact(tensor->type)) &&
        !convert_type(&array.tensor, wide, NULL))
        return false;
    return write_file(path, write_array, &array);
}
