/* A TFLite file may hold several functions, its signatures. The model in the registry is one of
 * them. It has each of the others as a further model, with the same name and statistics. */
#pragma once

#include "serving/model.h"

/* The model that runs the signature `key`, borrowed from `model`. NULL or "" is `model` itself. */
struct model *signature_find(struct model *model, const char *key, struct error *err);

/* The same for a request, which must name one if the file has no default. */
struct model *signature_for_request(struct model *model, const char *key, struct error *err);
