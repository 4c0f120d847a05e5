/* The parameters of an inference request, an input or an output. `owner` is any of those. */
#pragma once

#include "base/error.h"
#include "inference/inference.pb-c.h"

/* NULL if it is absent or has no value. */
const Inference__InferParameter *parameter_find(const ProtobufCMessage *owner, const char *key);

/* These leave `value` alone if the parameter is absent, and refuse one of another type. */
bool parameter_count(const ProtobufCMessage *owner, const char *key, uint64_t *value,
                     struct error *err);
bool parameter_flag(const ProtobufCMessage *owner, const char *key, bool *value, struct error *err);
bool parameter_text(const ProtobufCMessage *owner, const char *key, const char **value,
                    struct error *err);

/* For a feature that inferd lacks, and that it could not ignore without changing the answer. */
bool parameter_check_unused(const ProtobufCMessage *owner, const char *key, struct error *err);
