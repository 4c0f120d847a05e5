/* Execute, with or without waiting. */
#include <runtime.pb.h>

#include "lib/callbacks.h"
#include "lib/encode.h"
#include "lib/reply.h"
#include "lib/tensor.h"

struct execution {
    const char *name;
    struct loan inputs;
    struct inferd_execute_options options;
};

static bool begin(struct inferd_client *client, struct execution *execution,
                  const struct inferd_execute_options *given)
{
    struct inferd_execute_options *options = &execution->options;
    if (!client_begin(client, options, sizeof *options, given))
        return false;
    struct failure *failure = &client->failure;
    return check_inputs(execution->inputs.tensors, execution->inputs.count, failure) &&
           check_array((const void *)options->outputs, options->output_count, "outputs", failure) &&
           check_array(options->buffers, options->buffer_count, "buffers", failure) &&
           check_array((const void *)options->taps, options->tap_count, "taps", failure);
}

static struct buffers buffers_of(const struct execution *execution)
{
    return (struct buffers){execution->options.buffers, execution->options.buffer_count};
}

static bool queue(struct inferd_client *client, struct call *call,
                  const struct execution *execution)
{
    const struct inferd_execute_options *options = &execution->options;
    call->path = RUNTIME_PATH("Execute");
    call->timeout_ms = options->timeout_ms;
    call->request_complete = true;
    inferd_v1_ExecuteRequest request = {
        .model = from_string(execution->name),
        .version = from_string(options->version),
        .outputs = from(write_strings, (const void *)options->outputs, options->output_count),
        .has_taps = options->tap_count > 0 || options->tap_data,
        .taps.patterns = from(write_strings, (const void *)options->taps, options->tap_count),
        .taps.with_data = options->tap_data,
        .profile = options->profile,
        .priority = options->priority,
        .signature = from_string(options->signature),
        .inputs = from(write_tensors, execution->inputs.tensors, execution->inputs.count),
    };
    return client_queue(client, call, inferd_v1_ExecuteRequest_fields, &request,
                        &execution->inputs);
}

enum inferd_status inferd_execute(struct inferd_client *client, const char *name,
                                  const struct inferd_tensor *inputs, size_t input_count,
                                  const struct inferd_execute_options *options,
                                  struct inferd_result **result)
{
    struct execution execution = {name, {inputs, input_count}};
    void *reply = NULL;
    if (begin(client, &execution, options)) {
        struct call call = {.buffers = buffers_of(&execution)};
        if (queue(client, &call, &execution))
            channel_advance(&client->channel);
        reply = client_finish(client, &call, decode_execute_response);
    }
    hand_over(result, reply);
    return client_status(client);
}

static struct async_call *start(struct inferd_client *client, const struct execution *execution)
{
    struct async_call *call = async_call_new(client, buffers_of(execution));
    if (!call) {
        (void)fail_memory(&client->failure);
        return NULL;
    }
    if (queue(client, &call->call, execution))
        return call;
    async_call_free(call);
    return NULL;
}

enum inferd_status inferd_execute_async(struct inferd_client *client, const char *name,
                                        const struct inferd_tensor *inputs, size_t input_count,
                                        const struct inferd_execute_options *options,
                                        inferd_callback *callback, void *context, uint64_t *id)
{
    struct execution execution = {name, {inputs, input_count}};
    struct async_call *call = NULL;
    if (begin(client, &execution, options) &&
        (callback || fail_argument(&client->failure, "the callback is NULL")))
        call = start(client, &execution);
    if (id)
        *id = call ? call->call.id : 0;
    if (call) {
        call->callback = callback;
        call->context = context;
        callbacks_expect(client);
    }
    return client_status(client);
}
