/* The daemon that the global options point at. */
#pragma once

#include <inferd/debug.h>
#include <inferd/optimize.h>

#include "cli/arguments.h"

#define DEFAULT_SERVER "127.0.0.1:8001"

// clang-format off
#define SIGNATURE_OPTION_SPEC \
    {"--signature", "KEY", "which function of a TFLite file; default serving_default"}
// clang-format on

struct server {
    struct inferd_client *client; /* in the pool */
    const char *address;
    int64_t timeout_ms;
    const char *model; /* that the command is about, for a suggestion; or NULL */
    const char *other_model;
    const char *signature; /* from --signature, or NULL */
};

bool server_connect(struct server *server, const struct arguments *arguments);

/* Makes a failed call the problem, with advice. */
bool server_check(const struct server *server, enum inferd_status status);

/* The same, for a call that did not wait. */
bool server_refuse(const struct server *server, enum inferd_status status, const char *message);

/* Options for the calls that have none of their own. */
const struct inferd_call_options *server_call_options(const struct server *server);

/* The model is in the pool. NULL on a problem. */
const struct inferd_model *server_describe(const struct server *server, const char *name);
