#include <string.h>

#include "api/inference/json_tensor.h"
#include "api/rpc/builder.h"
#include "base/checked.h"
#include "formats/json/decode.h"
#include "formats/json/encode.h"
#include "fuzz/refusal.h"
#include "fuzz/server_parsers.h"
#include "inference/inference.pb-c.h"
#include "ops/tensor/strings.h"

/* Returns the message's own text, or NULL. */
static struct blob *rewrite(const ProtobufCMessageDescriptor *type, struct span text, bool strict,
                            struct span *written, struct error *err)
{
    struct arena arena = {0};
    struct buffer out = {0};
    const void *message = json_decode(&arena, type, text, (struct json_rules){strict}, err);
    if (message)
        json_encode(&out, message);
    size_t size = out.size;
    struct blob *blob = message ? buffer_finish(&out, err) : NULL;
    if (blob)
        *written = (struct span){blob->data, size};
    arena_free(&arena);
    return blob;
}

void parse_json_message(uint8_t choice, const uint8_t *data, size_t size)
{
    const ProtobufCMessageDescriptor *type = &inference__model_config__descriptor;
    struct error err = {0};
    struct span once = {0};
    struct span twice = {0};
    struct blob *first = rewrite(type, (struct span){data, size}, choice % 2, &once, &err);
    if (!first) {
        check_refusal(&err);
        return;
    }
    struct blob *second = rewrite(type, once, true, &twice, &err);
    REQUIRE(second, "%s in %.*s\n", err.message, (int)once.size, (const char *)once.data);
    REQUIRE(once.size == twice.size && memcmp(once.data, twice.data, once.size) == 0,
            "%.*s\nbecame\n%.*s\n", (int)once.size, (const char *)once.data, (int)twice.size,
            (const char *)twice.data);
    blob_unref(first);
    blob_unref(second);
}

static bool read_tensor(struct span text, struct tensor *tensor, struct error *err)
{
    tensor->blob = blob_new(json_tensor_room(text, tensor));
    REQUIRE(tensor->blob, "out of memory\n");
    tensor->data = tensor->blob->data;
    size_t size;
    if (!json_tensor_read(text, tensor, &size, err))
        return false;
    if (tensor->type != DT_STRING)
        return true;
    struct blob *wire = tensor->blob;
    REQUIRE(tensor_allocate(tensor, err), "%s\n", err->message);
    struct blob *pointers = tensor->blob;
    REQUIRE(strings_from_wire(tensor, wire->data, size, err) && tensor_clone(tensor, tensor, err),
            "%s\n", err->message);
    blob_unref(pointers);
    blob_unref(wire);
    return true;
}

static void check_round_trip(const struct tensor *tensor)
{
    struct error err = {0};
    struct buffer out = {0};
    REQUIRE(json_tensor_check(tensor, &err), "%s\n", err.message);
    json_tensor_write(&out, tensor);
    int size = (int)out.size;
    struct blob *text = buffer_finish(&out, &err);
    struct tensor again = *tensor;
    REQUIRE(text && read_tensor((struct span){text->data, (size_t)size}, &again, &err), "%s\n",
            err.message);
    const struct span first = tensor_wire(tensor), second = tensor_wire(&again);
    REQUIRE(first.size == second.size && memcmp(first.data, second.data, first.size) == 0, "%.*s\n",
            size, (const char *)text->data);
    blob_unref(text);
    blob_unref(again.blob);
}

void parse_json_tensor(uint8_t choice, const uint8_t *data, size_t size)
{
    static const struct shape shapes[8] = {
        {.rank = 0},
        {.rank = 1, .dims = {1}},
        {.rank = 1, .dims = {4}},
        {.rank = 2, .dims = {2, 2}},
        {.rank = 3, .dims = {2, 1, 2}},
        {.rank = 2, .dims = {2, 0}},
        {.rank = 1, .dims = {40}},
        {.rank = 2, .dims = {1 << 20, 1 << 19}},
    };
    if (!dtype_is_valid(choice / (int)COUNT_OF(shapes)))
        return;
    struct tensor tensor = {.type = (enum dtype)(choice / COUNT_OF(shapes)),
                            .shape = shapes[choice % COUNT_OF(shapes)]};
    struct error err = {0};
    if (read_tensor((struct span){data, size}, &tensor, &err))
        check_round_trip(&tensor);
    else
        check_refusal(&err);
    blob_unref(tensor.blob);
}
