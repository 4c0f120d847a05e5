/* The parsers of the target "client". */
#pragma once

#include <inferd/client.h>

#include "fuzz/fuzz.h"

/* Requires a tensor's data to be what its type and shape call for. */
void check_data(const struct inferd_tensor *tensor);

/* One message for libinferd, of the kind that `choice` picks. inferctl then shows the result, as a
 * caller that trusts it. */
void parse_reply(uint8_t choice, const uint8_t *data, size_t size);

/* All that a server sends to libinferd, or to the tiny client, in parts of `choice` bytes. */
void parse_http2_replies(uint8_t choice, const uint8_t *data, size_t size);
void parse_tiny_response(uint8_t choice, const uint8_t *data, size_t size);

/* One message for the tiny client, which gets its framing here. */
void parse_tiny_message(uint8_t choice, const uint8_t *data, size_t size);
