/* Reads an HTTP/1.1 response a byte at a time, so that no line need fit in the buffer. */
#include <string.h>

#include "exchange.h"

enum { END = -1, WORD_SIZE = 24, HTTP_OK = 200 };

static bool fail_http(struct exchange *exchange)
{
    return inferd_tiny_fail(exchange, INFERD_INTERNAL, "the reply is not valid HTTP/1.1");
}

static bool fill(struct exchange *exchange)
{
    struct inferd_tiny_client *client = exchange->client;
    if (exchange->start == exchange->end) {
        exchange->start = 0;
        exchange->end = client->receive(client->context, client->buffer, client->buffer_size);
        if (exchange->end > client->buffer_size) /* such as the -1 of read() */
            exchange->end = 0;
    }
    return exchange->start < exchange->end;
}

static bool fail_lost(struct exchange *exchange)
{
    return inferd_tiny_fail(exchange, INFERD_UNAVAILABLE, "the connection was lost");
}

typedef int byte_source(struct exchange *exchange);

static int socket_byte(struct exchange *exchange)
{
    if (exchange->failure != INFERD_OK || !(fill(exchange) || fail_lost(exchange)))
        return END;
    return ((const uint8_t *)exchange->client->buffer)[exchange->start++];
}

static int trailer_byte(struct exchange *exchange)
{
    uint8_t byte = 0;
    if (exchange->trailers_left == 0 || inferd_tiny_read_body(exchange, &byte, 1) == 0)
        return END;
    exchange->trailers_left--;
    return byte;
}

/* Reads to `stop` or the end of the line, and returns which it was. Keeps what fits of the text,
 * less the blanks around it. */
static int read_text(struct exchange *exchange, byte_source *next, int stop, char *text,
                     size_t capacity)
{
    size_t length = 0;
    int byte = next(exchange);
    for (; byte != END && byte != stop && byte != '\n'; byte = next(exchange))
        if (length + 1 < capacity && (length > 0 || byte > ' '))
            text[length++] = (char)byte;
    while (length > 0 && (uint8_t)text[length - 1] <= ' ')
        length--;
    text[length] = '\0';
    return byte;
}

static int lower(int letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* In either case. `start` is in lower case. */
static bool starts_with(const char *text, const char *start)
{
    while (*start && lower(*text) == *start)
        text++, start++;
    return !*start;
}

static bool is(const char *text, const char *word)
{
    return starts_with(text, word) && !text[strlen(word)];
}

static uint32_t digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return (uint32_t)(digit - '0');
    return lower(digit) >= 'a' && lower(digit) <= 'f' ? (uint32_t)(lower(digit) - 'a' + 10)
                                                      : UINT32_MAX;
}

static bool parse_number(const char *text, uint32_t base, uint32_t *number)
{
    *number = 0;
    do {
        uint32_t digit = digit_value(*text);
        if (digit >= base || *number > (UINT32_MAX - digit) / base)
            return false;
        *number = *number * base + digit;
    } while (*++text);
    return true;
}

static void percent_decode(char *text)
{
    char *out = text;
    for (; *text; text++) {
        bool is_escape = text[0] == '%' && digit_value(text[1]) < 16 && digit_value(text[2]) < 16;
        *out++ =
            (char)(is_escape ? (int)(digit_value(text[1]) * 16 + digit_value(text[2])) : *text);
        text += is_escape ? 2 : 0;
    }
    *out = '\0';
}

static void take_http_header(struct exchange *exchange, const char *name, const char *value)
{
    if (is(name, "content-type")) {
        exchange->is_grpc_web = starts_with(value, "application/grpc-web") &&
                                !starts_with(value, "application/grpc-web-");
    } else if (is(name, "connection")) {
        exchange->closes |= starts_with(value, "close");
    } else if (is(name, "transfer-encoding")) {
        exchange->framing = FRAMING_CHUNKS;
        exchange->body_left = 0;
        if (!is(value, "chunked"))
            fail_http(exchange);
    } else if (is(name, "content-length") && exchange->framing != FRAMING_CHUNKS) {
        exchange->framing = FRAMING_LENGTH;
        if (!parse_number(value, 10, &exchange->body_left))
            fail_http(exchange);
    }
}

/* To an empty line, or the end of the source. Only the head's fields can shape the body. */
static bool read_fields(struct exchange *exchange, byte_source *next, bool is_head)
{
    char name[WORD_SIZE];
    char value[WORD_SIZE];
    while (read_text(exchange, next, ':', name, sizeof name) == ':') {
        if (is(name, "grpc-message")) {
            /* A failure has its own message, so this one is kept aside until it is whole. */
            char message[INFERD_TINY_MESSAGE_SIZE];
            read_text(exchange, next, END, message, sizeof message);
            percent_decode(message);
            if (exchange->failure == INFERD_OK)
                memcpy(exchange->client->message, message, strlen(message) + 1);
            continue;
        }
        read_text(exchange, next, END, value, sizeof value);
        uint32_t code = 0;
        if (is(name, "grpc-status")) {
            bool known = parse_number(value, 10, &code) && code <= INFERD_UNAUTHENTICATED;
            exchange->status = known ? (enum inferd_status)code : INFERD_UNKNOWN;
            exchange->has_status = true;
        } else if (is_head) {
            take_http_header(exchange, name, value);
        }
    }
    return exchange->failure == INFERD_OK && (!name[0] || fail_http(exchange));
}

/* For an answer from a proxy or a web server. The mapping is the one that gRPC specifies. */
static bool fail_not_grpc(struct exchange *exchange, const char *code)
{
    enum inferd_status status = INFERD_UNKNOWN;
    uint32_t http = exchange->http_status;
    if (http == 400)
        status = INFERD_INTERNAL;
    else if (http == 401)
        status = INFERD_UNAUTHENTICATED;
    else if (http == 403)
        status = INFERD_PERMISSION_DENIED;
    else if (http == 404)
        status = INFERD_UNIMPLEMENTED;
    else if (http == 429 || (http >= 502 && http <= 504))
        status = INFERD_UNAVAILABLE;
    char message[] = "the reply is not gRPC-Web, and has HTTP status ###";
    memcpy(message + sizeof message - sizeof "###", code, sizeof "###");
    return inferd_tiny_fail(exchange, status, message);
}

bool inferd_tiny_read_head(struct exchange *exchange)
{
    char version[WORD_SIZE];
    char code[sizeof "200"] = "";
    do {
        if (read_text(exchange, socket_byte, ' ', version, sizeof version) != ' ' ||
            !starts_with(version, "http/1."))
            return fail_http(exchange);
        read_text(exchange, socket_byte, END, code, sizeof code);
        if (!parse_number(code, 10, &exchange->http_status) || exchange->http_status < 100)
            return fail_http(exchange);
        if (!read_fields(exchange, socket_byte, true))
            return false;
    } while (exchange->http_status < HTTP_OK);

    exchange->closes |= is(version, "http/1.0") || exchange->framing == FRAMING_UNTIL_CLOSE;
    if (exchange->has_status && exchange->status != INFERD_OK && !exchange->is_grpc_web)
        exchange->closes = exchange->body_ended = true;
    return exchange->body_ended || (exchange->http_status == HTTP_OK && exchange->is_grpc_web) ||
           fail_not_grpc(exchange, code);
}

/* Leaves `body_left` at 0 after the last chunk, and on a failure. */
static void begin_chunk(struct exchange *exchange)
{
    char text[WORD_SIZE] = "";
    if (exchange->in_chunk)
        read_text(exchange, socket_byte, END, text, sizeof text);
    exchange->in_chunk = true;
    bool ok = !text[0];
    if (ok && read_text(exchange, socket_byte, ';', text, sizeof text) == ';')
        read_text(exchange, socket_byte, END, &(char){0}, 1);
    if (!ok || !parse_number(text, 16, &exchange->body_left)) {
        exchange->body_left = 0;
        fail_http(exchange);
    } else if (exchange->body_left == 0) {
        read_fields(exchange, socket_byte, false);
    }
}

/* How many bytes of the body wait in the buffer; 0 at its end or on a failure. */
static size_t body_at_hand(struct exchange *exchange)
{
    if (exchange->body_ended || exchange->failure != INFERD_OK)
        return 0;
    if (exchange->framing == FRAMING_UNTIL_CLOSE)
        exchange->body_left = fill(exchange) ? UINT32_MAX : 0;
    else if (exchange->framing == FRAMING_CHUNKS && exchange->body_left == 0)
        begin_chunk(exchange);
    exchange->body_ended = exchange->body_left == 0 || !(fill(exchange) || fail_lost(exchange));
    return exchange->body_ended ? 0 : smaller(exchange->end - exchange->start, exchange->body_left);
}

size_t inferd_tiny_read_body(struct exchange *exchange, uint8_t *data, size_t size)
{
    size_t done = 0;
    for (size_t part = 0; done < size && (part = body_at_hand(exchange)) > 0; done += part) {
        part = smaller(part, size - done);
        memcpy(data + done, (const uint8_t *)exchange->client->buffer + exchange->start, part);
        exchange->start += part;
        exchange->body_left -= (uint32_t)part;
    }
    return done;
}

bool inferd_tiny_read_trailers(struct exchange *exchange, uint32_t size)
{
    exchange->trailers_left = size;
    return read_fields(exchange, trailer_byte, false) &&
           (exchange->trailers_left == 0 || fail_http(exchange));
}
