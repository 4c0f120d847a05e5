/* What both backends need to know of Attention: its inputs, and which keys a query sees. */
#pragma once

#include "ops/op.h"

/* ATTENTION_SINKS is not part of ONNX: one more score for each query head, which takes its share of
 * the softmax and has no value. */
enum {
    ATTENTION_MASK = 3,
    ATTENTION_PAST_KEY,
    ATTENTION_PAST_VALUE,
    ATTENTION_VALID_KEYS,
    ATTENTION_SINKS,
    ATTENTION_INPUTS,
};

/* Where the queries stand among the keys. All but the first are for ONNX Runtime's operators. */
enum query_positions {
    POSITIONS_STANDARD,
    /* Where there are more queries than valid keys, the last queries are padding. */
    POSITIONS_RIGHT_PADDED,
    POSITIONS_LAST_AT_END, /* the last query stands at the last key, however many there are */
};

struct attention_window {
    int64_t queries, keys, past;
    int64_t left, right; /* how far a query sees; -1 is without bound */
    enum query_positions positions;
    bool has_lengths;
};

/* Empty if `first` is not below `end`. Neither falls from one query to the next. */
struct key_range {
    int64_t first, end;
};

/* `keys` includes the `past` ones. */
struct attention_window attention_window_of(const struct node *n, int64_t queries, int64_t keys,
                                            int64_t past);

/* Checks the values of ATTENTION_VALID_KEYS, before a run uses the two functions after it. */
bool attention_check_lengths(const struct node *n, int64_t keys, struct error *err);

int64_t attention_valid_keys(const struct node *n, const struct attention_window *window,
                             int64_t row);
struct key_range attention_seen_keys(const struct attention_window *window, int64_t valid_keys,
                                     int64_t token);
