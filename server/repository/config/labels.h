/* The names of an output's classes. The rules are those of inferctl's --labels. */
#pragma once

#include "serving/model.h"

/* Gives an output the labels that are the lines of a file. A byte-order mark, the kind of line end,
 * spaces around a label and blank lines at the end make no difference. */
bool labels_parse(struct port_view *view, const void *data, size_t size, struct arena *arena,
                  struct error *err);

/* Gives an output the labels that the model itself has for its columns, as INT64 or strings. */
bool labels_from_model(struct port_view *view, const struct tensor *labels, struct arena *arena,
                       struct error *err);

/* The label of each class, for an output that has labels. A first line that stands for "no class"
 * is passed over where the model has no such class. Any other difference in number gives NULL. */
const char *const *labels_for(const struct port_view *view, int64_t class_count, struct error *err);

/* Fails if labels_for would for every shape that the output can have. Its classes are all of its
 * elements, or where the model is `batched`, those of one row. */
bool labels_check(const struct port_view *view, bool batched, struct error *err);
