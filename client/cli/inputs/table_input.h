/* From rows of text to the tensors that a model's inputs ask for: a CSV file, lines, or words from
 * the command line. */
#pragma once

#include "cli/arguments.h"
#include "cli/files.h"
#include "cli/formats/arrays.h"

// clang-format off
#define TABLE_OPTION_SPECS \
    {"--columns", "[TENSOR=]A,B...", "the CSV columns of an input, in order; may be repeated", true}, \
    {"--decimal", "MARK", "a CSV file's decimal mark: point or comma", .choices = "point comma"}, \
    {"--encoding", "NAME", "of a CSV or text file, such as Windows-1251"}
// clang-format on

/* The columns that the user chose for an input. */
struct column_choice {
    const char *tensor;
    const char *const *names;
    size_t count;
};

/* Zeroed, it means that the file shows these itself. */
struct table_options {
    const char *encoding;
    char decimal_mark;
    struct column_choice *choices;
    size_t choice_count;
};

bool table_options_parse(const struct arguments *arguments, const struct inferd_model *model,
                         struct table_options *options);

/* Whether any was given. */
bool table_options_given(const struct table_options *options);

/* Makes an array for each of `inputs`, with its name and a first dimension that counts the rows. If
 * `may_be_lines` and the inputs are one column of strings, text that is no table gives a string for
 * each line. Notes name `origin`. */
bool table_to_inputs(struct bytes content, struct arrays inputs, bool may_be_lines,
                     const struct table_options *options, const char *origin,
                     struct arrays *arrays);

/* The values, in row-major order, as rows of the input. */
bool texts_to_input(const char *const *texts, size_t count, const struct inferd_tensor *input,
                    struct inferd_tensor *tensor);
