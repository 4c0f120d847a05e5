/* The parsers of the target "server". */
#pragma once

#include "fuzz/fuzz.h"

/* These three reach the real services, which serve the adder as "m". */

/* All that a client sends, in either version of HTTP. `choice` says how it arrives and ends. */
void parse_connection(uint8_t choice, const uint8_t *data, size_t size);

/* A path, a line feed and a request, which get their framing here so that mutations keep it sound.
 * Each must have an answer. For gRPC, `choice` is how often the message is sent, less one. For REST
 * it is how many bytes at the end are binary tensors. */
void parse_grpc_call(uint8_t choice, const uint8_t *data, size_t size);
void parse_rest_call(uint8_t choice, const uint8_t *data, size_t size);

/* What these read must come back the same after it has been written. `choice` picks the type. */
void parse_json_message(uint8_t choice, const uint8_t *data, size_t size);
void parse_json_tensor(uint8_t choice, const uint8_t *data, size_t size);
