/* From the bytes of a response to the public struct, checked so that the caller can trust it. */
#pragma once

#include <inferd/debug.h>
#include <inferd/optimize.h>

#include "lib/message.h"

/* Returns a reply for inferd_free(), or NULL. It may take over the message. */
typedef void *decoder(struct message *message, struct failure *failure);

decoder decode_load_response;     /* struct inferd_model */
decoder decode_describe_response; /* struct inferd_model */
decoder decode_graph_response;    /* struct inferd_graph_view */
decoder decode_list_response;     /* struct inferd_model_list */
decoder decode_optimize_response; /* struct inferd_report */
decoder decode_execute_response;  /* struct inferd_result */
decoder decode_compare_response;  /* struct inferd_comparison */
decoder decode_unload_response;   /* nothing to read */

/* False for any message of Optimize that does not tell of progress. */
bool decode_search_progress(const struct message *message, struct inferd_search_progress *progress);
