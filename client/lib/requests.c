/* The calls whose request is one message, but for Execute. */
#include <runtime.pb.h>

#include "lib/client.h"
#include "lib/encode.h"
#include "lib/reply.h"
#include "lib/tensor.h"

static void *describe(struct inferd_client *client, const char *name, inferd_v1_GraphStage stage,
                      const struct inferd_call_options *options, decoder *decode)
{
    struct inferd_call_options ours;
    if (!client_begin(client, &ours, sizeof ours, options))
        return NULL;
    struct call call = {.path = RUNTIME_PATH("Describe"), .timeout_ms = ours.timeout_ms};
    inferd_v1_DescribeRequest request = {
        .model = from_string(name),
        .version = from_string(ours.version),
        .graph = stage,
        .signature = from_string(ours.signature),
    };
    return client_exchange(client, &call, inferd_v1_DescribeRequest_fields, &request, decode);
}

enum inferd_status inferd_describe(struct inferd_client *client, const char *name,
                                   const struct inferd_call_options *options,
                                   struct inferd_model **model)
{
    void *reply = describe(client, name, inferd_v1_GraphStage_GRAPH_STAGE_UNSPECIFIED, options,
                           decode_describe_response);
    hand_over(model, reply);
    return client_status(client);
}

enum inferd_status inferd_describe_graph(struct inferd_client *client, const char *name,
                                         enum inferd_graph_stage stage,
                                         const struct inferd_call_options *options,
                                         struct inferd_graph_view **view)
{
    void *reply = NULL;
    if (stage != 0)
        reply = describe(client, name, (inferd_v1_GraphStage)stage, options, decode_graph_response);
    else if (client)
        failure_set(&client->failure, INFERD_INVALID_ARGUMENT,
                    "stage is 0, which is not an inferd_graph_stage");
    hand_over(view, reply);
    return client_status(client);
}

enum inferd_status inferd_list(struct inferd_client *client,
                               const struct inferd_call_options *options,
                               struct inferd_model_list **list)
{
    struct inferd_call_options ours;
    void *reply = NULL;
    if (client_begin(client, &ours, sizeof ours, options)) {
        struct call call = {.path = RUNTIME_PATH("List"), .timeout_ms = ours.timeout_ms};
        reply = client_exchange(client, &call, inferd_v1_ListRequest_fields,
                                &(inferd_v1_ListRequest){0}, decode_list_response);
    }
    hand_over(list, reply);
    return client_status(client);
}

enum inferd_status inferd_unload(struct inferd_client *client, const char *name,
                                 const struct inferd_call_options *options)
{
    struct inferd_call_options ours;
    if (client_begin(client, &ours, sizeof ours, options)) {
        struct call call = {.path = RUNTIME_PATH("Unload"), .timeout_ms = ours.timeout_ms};
        inferd_v1_UnloadRequest request = {.model = from_string(name),
                                           .version = from_string(ours.version)};
        inferd_free(client_exchange(client, &call, inferd_v1_UnloadRequest_fields, &request,
                                    decode_unload_response));
    }
    return client_status(client);
}

static bool check_samples(const struct inferd_sample *samples, size_t count,
                          struct failure *failure)
{
    if (!check_array(samples, count, "samples", failure))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!check_inputs(samples[i].inputs, samples[i].input_count, failure))
            return false;
    return true;
}

static bool write_samples(pb_ostream_t *stream, const pb_field_t *field, struct span span)
{
    for (size_t i = 0; i < span.count; i++) {
        const struct inferd_sample *sample = (const struct inferd_sample *)span.items + i;
        inferd_v1_Sample message = {.inputs =
                                        from(write_tensors, sample->inputs, sample->input_count)};
        if (!write_message(stream, field, inferd_v1_Sample_fields, &message))
            return false;
    }
    return true;
}

static bool report_progress(void *context, const struct message *reply)
{
    const struct inferd_optimize_options *options = context;
    struct inferd_search_progress progress;
    return !decode_search_progress(reply, &progress) ||
           options->progress(options->progress_context, &progress);
}

enum inferd_status inferd_optimize(struct inferd_client *client, const char *name,
                                   const struct inferd_optimize_options *options,
                                   struct inferd_report **report)
{
    struct inferd_optimize_options ours;
    void *reply = NULL;
    if (client_begin(client, &ours, sizeof ours, options) &&
        check_array((const void *)ours.keep_fp32, ours.keep_fp32_count, "keep_fp32",
                    &client->failure) &&
        check_samples(ours.samples, ours.sample_count, &client->failure)) {
        struct call call = {
            .path = RUNTIME_PATH("Optimize"),
            .timeout_ms = ours.timeout_ms,
            .streams_replies = true,
            .watch = ours.progress ? report_progress : NULL,
            .watch_context = &ours,
        };
        inferd_v1_OptimizeRequest request = {
            .model = from_string(name),
            .version = from_string(ours.version),
            .has_options = true,
            .options.backend = (inferd_v1_Backend)ours.backend,
            .options.precision = (inferd_v1_Precision)ours.precision,
            .options.debug = ours.debug,
            .options.keep_fp32 =
                from(write_strings, (const void *)ours.keep_fp32, ours.keep_fp32_count),
            .publish_as = from_string(ours.publish_as),
            .tolerance = ours.tolerance,
            .replace = ours.replace,
            .samples = from(write_samples, ours.samples, ours.sample_count),
        };
        reply = client_exchange(client, &call, inferd_v1_OptimizeRequest_fields, &request,
                                decode_optimize_response);
    }
    hand_over(report, reply);
    return client_status(client);
}

enum inferd_status inferd_compare(struct inferd_client *client, const char *name,
                                  const struct inferd_tensor *inputs, size_t input_count,
                                  const struct inferd_compare_options *options,
                                  struct inferd_comparison **comparison)
{
    struct inferd_compare_options ours;
    void *reply = NULL;
    if (client_begin(client, &ours, sizeof ours, options) &&
        check_inputs(inputs, input_count, &client->failure) &&
        check_samples(ours.samples, ours.sample_count, &client->failure) &&
        check_array((const void *)ours.taps, ours.tap_count, "taps", &client->failure)) {
        struct call call = {.path = RUNTIME_PATH("Compare"), .timeout_ms = ours.timeout_ms};
        inferd_v1_CompareRequest request = {
            .model = from_string(name),
            .version = from_string(ours.version),
            .baseline_model = from_string(ours.baseline),
            .baseline_version = from_string(ours.baseline_version),
            .which_limit = ours.tolerance ? inferd_v1_CompareRequest_tolerance_tag : 0,
            .limit.tolerance = ours.tolerance ? *ours.tolerance : 0,
            .patterns = from(write_strings, (const void *)ours.taps, ours.tap_count),
            .rank = ours.rank,
            .samples = from(write_samples, ours.samples, ours.sample_count),
            .inputs = from(write_tensors, inputs, input_count),
        };
        reply = client_exchange(client, &call, inferd_v1_CompareRequest_fields, &request,
                                decode_compare_response);
    }
    hand_over(comparison, reply);
    return client_status(client);
}
