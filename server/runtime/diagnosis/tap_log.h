/* A sink that keeps what one request's taps saw. */
#pragma once

#include "runtime/diagnosis/summary.h"
#include "runtime/graph/taps.h"

struct tap_record {
    struct tap tap;
    struct tensor tensor; /* has data only in a log that keeps it */
    struct summary summary;
    size_t place; /* in the run */
};

struct tap_log {
    struct tap_sink sink;
    struct tap_record *records; /* in the order of the run */
    size_t count;

    /* Private. */
    struct arena arena;
    size_t data_limit, data_bytes;
    size_t count_in_loops;
};

/* With a `data_limit` other than 0 the log keeps the elements too, and fails past that many bytes.
 * It is safe to free a zeroed log. */
void tap_log_init(struct tap_log *log, size_t data_limit);
void tap_log_free(struct tap_log *log);

/* Records of one tap stay in the order of the run. */
void tap_log_sort_by_id(struct tap_log *log);
