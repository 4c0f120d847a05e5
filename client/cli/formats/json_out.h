/* json-c, kept to strict JSON. */
#pragma once

#include <json_object.h>
#include <stdbool.h>
#include <stdint.h>

#include "inferd/client.h"

/* Any bytes. */
json_object *json_text(const char *text);
json_object *json_string(struct inferd_string string);
json_object *json_texts(const char *const *texts, size_t count);

/* With as many digits as the value needs. Not finite, it is "NaN", "Infinity" or "-Infinity". */
json_object *json_number(long double value);
/* With the digits that bring it back as the tensor's type. */
json_object *json_element(const struct inferd_tensor *tensor, long double value);

/* These take over `value`, and return it. */
json_object *json_set(json_object *object, const char *key, json_object *value);
json_object *json_push(json_object *array, json_object *value);

/* These write one line, and free the object. */
void json_print(json_object *root);
bool json_save(const char *path, json_object *root);
