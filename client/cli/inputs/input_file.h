/* Fits files of any kind to a model's inputs, for one request or for many. */
#pragma once

#include <inferd/client.h>

#include "cli/inputs/image_input.h"
#include "cli/inputs/table_input.h"

struct input_reader {
    const struct inferd_model *model;
    struct image_options options;
    struct table_options table_options;
    bool awaits_image, awaits_table;
    size_t table_rows; /* of the last table or text that was read, or 0 */
};

bool input_reader_open(struct input_reader *reader, const struct arguments *arguments,
                       const struct inferd_model *model);

/* `tensors` has an item for each input of the model, zeroed until it is read. The file is for
 * `input`. If that is NULL, it is for the inputs that it names, or else the first that is missing.
 */
bool input_reader_read(struct input_reader *reader, const char *path,
                       const struct inferd_tensor *input, struct inferd_tensor *tensors);

/* The same for values from the command line. */
bool input_reader_take(struct input_reader *reader, const char *const *texts, size_t count,
                       const struct inferd_tensor *input, struct inferd_tensor *tensors);

/* Refuses options that no file had a use for. */
bool input_reader_finish(const struct input_reader *reader);

/* The name that a TFLite signature gives one of the model's inputs, or else its own. */
const char *input_alias(const struct inferd_model *model, const struct inferd_tensor *input);

/* By either name. NULL if there is none, or if `name` is NULL. */
const struct inferd_tensor *input_named(const struct inferd_model *model, const char *name);

/* The first input that has not been read, or NULL. */
const struct inferd_tensor *first_missing(const struct inferd_model *model,
                                          const struct inferd_tensor *tensors);

/* The name or alias that "TENSOR=VALUE" starts with, or NULL. Either part may hold '=' itself. */
const char *leading_name(const struct inferd_model *model, const char *value);

/* These are false, as problem() is. */
bool refuse_named_value(const struct inferd_model *model, const char *value);
bool refuse_input_name(const struct inferd_model *model, const char *name);
bool advise_inputs(const struct inferd_model *model);
