#include <inferd/tiny.h>
#include <string.h>

#include "cli/pool.h"
#include "fuzz/client_parsers.h"

enum { CAPACITY = 24 };

struct wire {
    const uint8_t *data;
    size_t size, step;
};

static bool send_nowhere(void *context, const void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return true;
}

static size_t receive(void *context, void *data, size_t capacity)
{
    struct wire *wire = context;
    size_t part = next_part(capacity, next_part(wire->step, wire->size));
    memcpy(data, wire->data, part);
    wire->data += part;
    wire->size -= part;
    return part;
}

static bool take_part(void *context, size_t offset, const void *part, size_t size)
{
    size_t *taken = context;
    REQUIRE(offset == *taken, "a part starts at %zu, after %zu bytes\n", offset, *taken);
    memcpy(pool_array(size, 1), part, size);
    *taken += size;
    return true;
}

static void check_output(const struct inferd_tiny_output *output)
{
    REQUIRE(output->rank >= 0 && output->rank <= INFERD_TINY_MAX_RANK, "%d\n", output->rank);
    struct inferd_tensor tensor = {"", output->type, output->rank, output->shape};
    tensor.data = output->data;
    tensor.size = output->size;
    if (output->data || output->type != INFERD_BYTES)
        check_data(&tensor);
}

void parse_tiny_response(uint8_t choice, const uint8_t *data, size_t size)
{
    size_t taken = 0;
    size_t buffer_size = INFERD_TINY_MIN_BUFFER + (size_t)choice;
    struct inferd_tiny_client client = {send_nowhere, receive, &(struct wire){data, size, choice},
                                        pool_array(buffer_size, 1), buffer_size};
    struct inferd_tiny_output outputs[] = {
        {.data = pool_array(CAPACITY, 1), .capacity = CAPACITY},
        {.write = take_part, .context = &taken},
    };
    struct inferd_tiny_request request = {.model = "m", .outputs = outputs, .output_count = 2};
    if (inferd_tiny_execute(&client, &request) != INFERD_OK) {
        REQUIRE(*client.message && memchr(client.message, '\0', sizeof client.message),
                "a failure has no message\n");
        return;
    }
    check_output(&outputs[0]);
    check_output(&outputs[1]);
    REQUIRE(outputs[0].size <= CAPACITY && outputs[1].size == taken, "%zu and %zu bytes\n",
            outputs[0].size, outputs[1].size);
}

void parse_tiny_message(uint8_t choice, const uint8_t *data, size_t size)
{
    static const char trailers[] = "\x80\0\0\0\x0Fgrpc-status:0\r\n";
    const char *head = format("HTTP/1.1 200 OK\r\ncontent-type: application/grpc-web+proto\r\n"
                              "content-length: %zu\r\n\r\n",
                              5 + size + sizeof trailers - 1);
    uint8_t *response = pool_array(strlen(head) + 5 + size + sizeof trailers, 1);
    uint8_t *end = mempcpy(response, head, strlen(head));
    end = mempcpy(end, (uint8_t[]){0, 0, size >> 16, size >> 8, size}, 5);
    end = mempcpy(mempcpy(end, data, size), trailers, sizeof trailers - 1);
    parse_tiny_response(choice, response, (size_t)(end - response));
}
