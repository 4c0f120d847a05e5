/* What makes a tensor whole, whether it comes from the caller or from the server. */
#pragma once

#include "lib/failure.h"

bool type_is_known(enum inferd_type type);

/* The bytes that type and shape call for; for strings, those of their lengths. False for an
 * impossible shape. */
bool tensor_expected_size(const struct inferd_tensor *tensor, size_t *size);

/* Whether the data of a tensor of strings is exactly one string for each element. */
bool tensor_has_its_strings(const struct inferd_tensor *tensor);

/* These make sure that the caller's tensor can be read; what it means is for the daemon to judge.
 * `role` is a word for the message, such as "input". */
bool check_description(const struct inferd_tensor *tensor, const char *role,
                       struct failure *failure);
bool check_tensor(const struct inferd_tensor *tensor, const char *role, struct failure *failure);
bool check_inputs(const struct inferd_tensor *inputs, size_t count, struct failure *failure);

/* Refuses a NULL array that is said to have items. */
bool check_array(const void *items, size_t count, const char *what, struct failure *failure);
