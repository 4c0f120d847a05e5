#include <string.h>

#include "exchange.h"

bool inferd_tiny_fail(struct exchange *exchange, enum inferd_status status, const char *message)
{
    if (exchange->failure == INFERD_OK) {
        exchange->failure = status;
        memcpy(exchange->client->message, message, strlen(message) + 1);
    }
    return false;
}

static bool is_header_value(const char *text)
{
    while (text && *text > ' ' && *text <= '~')
        text++;
    return !text || !*text;
}

/* What is wrong with the arguments, or NULL. */
static const char *find_mistake(const struct inferd_tiny_client *client,
                                const struct inferd_tiny_request *request)
{
    if (!client->send || !client->receive || !client->buffer ||
        client->buffer_size < INFERD_TINY_MIN_BUFFER)
        return "the client needs send, receive and a buffer of 16 bytes or more";
    if (!is_header_value(client->host) || !is_header_value(client->token))
        return "the host and the token must be printable ASCII, with no space";
    if (!request || !request->model || (request->input_count && !request->inputs) ||
        (request->output_count && !request->outputs))
        return "the request, its model, its inputs or its outputs are NULL";
    for (size_t i = 0; i < request->input_count; i++) {
        const struct inferd_tiny_input *input = &request->inputs[i];
        if ((input->rank > 0 && !input->shape) || (input->size && !input->data && !input->read))
            return "an input lacks its shape or its data";
    }
    for (size_t i = 0; i < request->output_count; i++)
        if (!request->outputs[i].name != !request->outputs[0].name)
            return "name all outputs or none";
    return NULL;
}

enum inferd_status inferd_tiny_execute(struct inferd_tiny_client *client,
                                       const struct inferd_tiny_request *request)
{
    if (!client)
        return INFERD_INVALID_ARGUMENT;
    struct exchange exchange = {.client = client, .request = request};
    client->reusable = false;
    client->message[0] = '\0';
    const char *mistake = find_mistake(client, request);
    if (mistake) {
        inferd_tiny_fail(&exchange, INFERD_INVALID_ARGUMENT, mistake);
        return exchange.failure;
    }

    /* A server may refuse a request and hang up before all of it is sent, and has then said why. */
    bool sent = inferd_tiny_send_request(&exchange);
    if (exchange.failure != INFERD_OK)
        return exchange.failure;
    exchange.end = 0;
    if (!inferd_tiny_read_reply(&exchange))
        return exchange.failure;
    client->reusable = sent && !exchange.closes && exchange.start == exchange.end;
    if (exchange.status == INFERD_OK)
        client->message[0] = '\0';
    else if (!client->message[0])
        inferd_tiny_fail(&exchange, exchange.status, "the server gave no reason");
    return exchange.status;
}
