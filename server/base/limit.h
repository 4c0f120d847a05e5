/* The bounds that the operator can set. They are written before any thread starts, and only read
 * from then on. A refusal names the setting, which is given beside each field. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct limits {
    size_t message_bytes; /* --max-message-size: one message or body, also once inflated */
    size_t upload_bytes;  /* --max-upload-size: all files of one uploaded model */
    size_t nesting;       /* --max-nesting: of JSON, of a config, and of a model's messages */
    size_t rank;          /* --max-rank */
    size_t layers;        /* --max-layers */
    size_t fold_bytes;    /* --max-fold-memory: growth of a model's constants by folding */
    size_t fold_work;     /* --max-fold-work: operations that folding a model may take */
    size_t request_bytes; /* --max-request-memory: the working memory and results of one request */
    size_t memory_bytes;  /* --max-memory: all that is in flight; see budget.h */
    size_t queue_length;  /* --max-queue-length: requests that wait for one model */
    size_t batch_rows;    /* --max-batch-size: where the model's config names none; 1 joins none */
    size_t connections;   /* --max-connections */
    size_t streams;       /* --max-streams: calls at once on one connection */

    size_t loop_iterations; /* --max-loop-iterations: of all the loops of one request */

    /* In nanoseconds; 0 for no limit. */
    int64_t handshake_ns;      /* --handshake-timeout: from accepting to the first whole header */
    int64_t idle_ns;           /* --idle-timeout: a connection with no call */
    int64_t stall_ns;          /* --stall-timeout: a body or a reply that makes no progress */
    int64_t connection_age_ns; /* --max-connection-age */
    int64_t keepalive_ns;      /* --keepalive-interval: between pings of a silent client */

    int64_t spin_ns; /* --spin-time: how long workers stay awake for the next request; 0 is never */
};

extern struct limits limits;
