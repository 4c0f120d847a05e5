/* Models that are cut off or have a byte changed give a sound graph or an error, never a crash. */
#include <stdlib.h>

#include "import/bytes.h"
#include "import/import.h"
#include "runtime/graph/edit.h"
#include "support/suite.h"

struct arena bytes_arena;

static void clean_up(void)
{
    arena_free(&bytes_arena);
}

/* The numbers below are those of the schemas in proto/. */

#define IN(name) text_field(1, name)
#define OUT(name) text_field(2, name)
#define NODE(field, op, ...) MESSAGE(field, text_field(4, op), __VA_ARGS__)
#define ATTRIBUTE(name, type, ...) MESSAGE(5, text_field(1, name), int_field(20, type), __VA_ARGS__)
#define TENSOR(field, name, type, ...)                                                             \
    MESSAGE(field, text_field(8, name), int_field(2, type), __VA_ARGS__)

static struct bytes value_info(uint32_t field, const char *name, enum dtype type)
{
    struct bytes shape = MESSAGE(2, MESSAGE(1, text_field(2, "n")), MESSAGE(1, int_field(1, 2)));
    return MESSAGE(field, text_field(1, name), MESSAGE(2, MESSAGE(1, int_field(1, type), shape)));
}

static struct bytes initializers(void)
{
    struct bytes two = int_field(1, 2), one = int_field(1, 1);
    struct bytes location = MESSAGE(13, text_field(1, "location"), text_field(2, "w.bin"));
    struct bytes offset = MESSAGE(13, text_field(1, "offset"), text_field(2, "13"));
    return JOIN(TENSOR(5, "w", DT_F32, two, int_field(14, 1), location, offset),
                TENSOR(5, "c", DT_BOOL, bytes_field(9, LITERAL("\7"))),
                TENSOR(5, "h", DT_F16, two, bytes_field(5, JOIN(varint(1), varint(0x3C00)))),
                MESSAGE(15, TENSOR(1, "s", DT_F32, one, bytes_field(4, bytes_new(4))),
                        TENSOR(2, "", DT_I64, one, int_field(7, 1)), int_field(3, 2)));
}

static struct bytes branch(const char *attribute, const char *op, const char *operand)
{
    struct bytes node = NODE(1, op, IN("a"), IN(operand), OUT("r"));
    return ATTRIBUTE(attribute, 5, MESSAGE(6, node, value_info(12, "r", DT_F32)));
}

/* Has one of most things that the importer handles, with the nodes out of order. */
static struct bytes onnx_model(void)
{
    struct bytes opset = int_field(2, 10);
    struct bytes graph = JOIN(
        NODE(1, "If", IN("c"), OUT("b"), branch("then_branch", "Add", "w"),
             branch("else_branch", "Mul", "s")),
        NODE(1, "F", text_field(7, "d"), IN("x"), OUT("a"), ATTRIBUTE("k", 2, int_field(3, 1))),
        NODE(1, "Pad", IN("b"), OUT("p"), ATTRIBUTE("pads", 7, repeat(int_field(8, 1), 4)),
             ATTRIBUTE("mode", 3, text_field(4, "edge"))),
        NODE(1, "Split", IN("p"), OUT("y"), OUT("z")),
        NODE(1, "Constant", OUT("k"), ATTRIBUTE("value", 4, TENSOR(5, "", DT_I8, int_field(5, 3)))),
        initializers(), value_info(11, "x", DT_F32), value_info(12, "y", DT_F32));
    struct bytes function =
        MESSAGE(25, text_field(1, "F"), text_field(10, "d"), text_field(4, "i"), text_field(4, "j"),
                text_field(5, "o"), MESSAGE(9, opset),
                NODE(7, "Softmax", IN("i"), OUT("o"), ATTRIBUTE("axis", 2, text_field(21, "k"))));
    return JOIN(int_field(1, 8), bytes_field(7, graph), function, MESSAGE(8, opset));
}

static struct bytes native_graph(void)
{
    struct bytes quant = MESSAGE(4, bytes_field(1, LITERAL("\0\0\0\x3F")), int_field(2, 3));
    struct bytes shape = MESSAGE(3, int_field(1, -1), int_field(1, 2));
    struct bytes perm = MESSAGE(5, int_field(1, 1), int_field(1, 0));
    return JOIN(MESSAGE(1, text_field(1, "x"), int_field(2, DT_U8), shape, quant),
                MESSAGE(2, text_field(1, "w"), int_field(2, DT_U8), int_field(3, 2), quant,
                        bytes_field(15, bytes_new(2))),
                MESSAGE(3, text_field(2, "Add"), text_field(3, "x"), text_field(3, "w"),
                        MESSAGE(4, text_field(1, "a"), int_field(2, DT_U8), shape, quant)),
                MESSAGE(3, text_field(2, "Transpose"), text_field(3, "a"),
                        MESSAGE(4, text_field(1, "y")), MESSAGE(5, text_field(1, "perm"), perm)),
                text_field(4, "y"));
}

static struct file *open_weights(void *file, const char *path, struct error *err)
{
    if (strcmp(path, "w.bin") == 0)
        return file;
    error_set(err, ERR_NOT_FOUND, "no such file");
    return NULL;
}

static struct graph *import_as_file(const void *data, size_t size, struct error *err)
{
    const char *format;
    static const char zeros[21];
    struct file model = file_of_bytes(data, size), weights = file_of_bytes(zeros, sizeof zeros);
    struct model_files files = {&model, open_weights, &weights};
    return import_file(&files, &format, err);
}

static const struct format {
    struct bytes (*sample)(void);
    struct graph *(*import)(const void *data, size_t size, struct error *err);
} formats[] = {{onnx_model, import_as_file}, {native_graph, import_native}};

/* The bytes are gone before the graph is looked at, so a pointer into them would be caught. */
static bool imports(const struct format *format, struct bytes bytes, struct error *err)
{
    void *copy = malloc(MAX(bytes.size, 1));
    if (!copy)
        abort();
    *err = (struct error){0};
    struct graph *graph = format->import(memcpy(copy, bytes.data, bytes.size), bytes.size, err);
    free(copy);
    if (!graph) {
        ck_assert_msg(err->code != ERR_NONE && err->code != ERR_INTERNAL && *err->message,
                      "code %d: %s", err->code, err->message);
        return false;
    }
    ck_assert_msg(graph_verify(graph, err), "%s", err->message);
    ck_assert_uint_gt(graph->output_count, 0);
    graph_unref(graph);
    return true;
}

START_TEST(every_truncation_is_refused)
{
    struct bytes whole = formats[_i].sample();
    struct error err;
    ck_assert_msg(imports(&formats[_i], whole, &err), "%s", err.message);
    for (size_t size = 0; size < whole.size; size++) {
        ck_assert(!imports(&formats[_i], (struct bytes){whole.data, size}, &err));
        if (formats[_i].import == import_as_file && size >= 2)
            ck_assert_msg(strstr(err.message, "cut off"), "at %zu: %s", size, err.message);
    }
}

START_TEST(no_changed_byte_crashes)
{
    struct bytes model = formats[_i].sample();
    struct error err;
    size_t loaded = 0, refused = 0;
    for (size_t at = 0; at < model.size; at++) {
        uint8_t old = model.data[at];
        const int values[] = {0,       0x7F,    0xFF,    'a',     'x',       old + 1,
                              old - 1, old + 8, old - 8, old ^ 2, old ^ 0x80};
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            model.data[at] = (uint8_t)values[i];
            (*(imports(&formats[_i], model, &err) ? &loaded : &refused))++;
        }
        model.data[at] = old;
    }
    /* Both kinds must be common, or the sweep is not getting past the decoder. */
    ck_assert_uint_gt(loaded, model.size / 4);
    ck_assert_uint_gt(refused, model.size);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clean_up);
    tcase_add_loop_test(tests, every_truncation_is_refused, 0, COUNT_OF(formats));
    tcase_add_loop_test(tests, no_changed_byte_crashes, 0, COUNT_OF(formats));
}
