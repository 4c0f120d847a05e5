/* What a comparison found, in the words that the terminal and the page share. The texts are in the
 * pool, and hold names as the daemon sent them: escape them. */
#pragma once

#include <inferd/debug.h>

struct diff {
    const struct inferd_model *model;
    const struct inferd_model *baseline; /* NULL for the model's own run in fp32 */
    const struct inferd_comparison *comparison;
    size_t sample_count; /* 0 for a single input */
};

/* Rows are the layers, and then the outputs. */
size_t diff_row_count(const struct diff *diff);
const struct inferd_difference *diff_row(const struct diff *diff, size_t index);

/* The first row that is past the tolerance, or NULL. */
const struct inferd_difference *diff_culprit(const struct diff *diff);

/* A short name for it, and how it was run. */
const char *diff_baseline_name(const struct diff *diff);
const char *diff_baseline_options(const struct diff *diff);

/* One line that names the culprit, or says that there is none. */
const char *diff_verdict(const struct diff *diff);

/* A sentence on what is wrong with a row that is past the tolerance. */
const char *diff_explanation(const struct diff *diff, const struct inferd_difference *row);

/* A sentence on whether the differences reach the outputs. */
const char *diff_outcome(const struct diff *diff);

/* How many layers of the ranking are worth showing to people. */
size_t diff_ranked_count(const struct diff *diff);

/* One line that names the top of the ranking, which must not be empty. */
const char *diff_top_ranked(const struct diff *diff);

/* "41%" */
const char *ranked_share(const struct inferd_ranked_layer *ranked);

bool row_is_output(const struct inferd_difference *row);

/* Its layer, or for an output its tensor. */
const char *row_name(const struct inferd_difference *row);

/* "fp16", or "fp16/fp32" if the baseline's differs. */
const char *row_types(const struct inferd_difference *row);
const char *row_snr(const struct inferd_difference *row);

/* "12 in half", for each side that has any; or "0". */
const char *row_overflows(const struct diff *diff, const struct inferd_difference *row);

/* With the model's type, and no data. */
struct inferd_tensor row_tensor(const struct inferd_difference *row);
