/* The services that the daemon offers. */
#pragma once

#include "models/catalog.h"
#include "net/call.h"

/* The context of every call. */
struct api {
    struct registry *registry;
    struct catalog *catalog;
    bool stopping; /* read and written on the loop */
};

extern const struct service runtime_service;   /* inferd.v1.Runtime */
extern const struct service inference_service; /* inference.GRPCInferenceService */

static inline struct registry *registry_of(const struct call *call)
{
    const struct api *api = call->context;
    return api->registry;
}

static inline struct catalog *catalog_of(const struct call *call)
{
    const struct api *api = call->context;
    return api->catalog;
}
