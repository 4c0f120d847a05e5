/* Arrays written as JSON. */
#pragma once

#include "cli/files.h"
#include "cli/formats/arrays.h"

/* Whether it starts as a JSON array or object does. */
bool is_json(struct bytes content);

/* Reads a value, an object of values by name, or a request of the Open Inference Protocol, which
 * has them under "inputs". A value is a number, a string, nested lists of either, or an object with
 * "data" and perhaps "shape" and "name". Integers stay exact, and other numbers are fp64.
 *
 * `wanted` are the inputs that the file may give by name. They tell whether "data" and "shape" are
 * the parts of one value, or two inputs. */
bool json_parse_arrays(struct bytes content, struct arrays wanted, struct arrays *arrays);
