#include "base/limit.h"

#define SECONDS(count) ((count)*INT64_C(1000000000))

struct limits limits = {
    .message_bytes = (size_t)1 << 30,
    .upload_bytes = (size_t)8 << 30,
    .nesting = 100,
    .rank = 8,
    .layers = 1 << 18,
    .fold_bytes = (size_t)1 << 30,
    .fold_work = (size_t)1 << 33,
    .request_bytes = (size_t)4 << 30,
    .memory_bytes = (size_t)8 << 30,
    .queue_length = 4096,
    .batch_rows = 32,
    .connections = 16384,
    .streams = 1024,
    .loop_iterations = 10000000,
    .handshake_ns = SECONDS(10),
    .idle_ns = SECONDS(3600),
    .stall_ns = SECONDS(60),
    .keepalive_ns = SECONDS(120),
};
