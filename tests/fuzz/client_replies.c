#include "cli/diff/listing.h"
#include "cli/diff/page.h"
#include "cli/pool.h"
#include "cli/render/dot.h"
#include "cli/render/model.h"
#include "cli/render/outputs.h"
#include "cli/render/profile.h"
#include "cli/render/report.h"
#include "cli/render/taps.h"
#include "cli/render/trace.h"
#include "fuzz/client_parsers.h"
#include "lib/decode.h"
#include "lib/session.h"

enum { BUFFER_BYTES = 24, CALLS = 3 };

static void show_model(const void *model)
{
    model_print("", model);
    json_print(model_json(model));
}

static void show_graph(const void *reply)
{
    const struct inferd_graph_view *view = reply;
    dot_print(view, "loaded");
    for (size_t i = 0; i < view->layer_count; i++)
        json_print(layer_view_json(view->layers[i]));
}

static void show_list(const void *reply)
{
    const struct inferd_model_list *list = reply;
    for (size_t i = 0; i < list->count; i++)
        show_model(list->models[i]);
}

static void show_report(const void *report)
{
    report_print(report);
    json_print(report_json(report));
}

static void show_result(const void *reply)
{
    const struct inferd_result *result = reply;
    for (size_t i = 0; i < result->output_count; i++) {
        const struct inferd_tensor *tensor = &result->outputs[i];
        check_data(tensor);
        output_print(&(struct output){tensor});
        json_print(output_json(&(struct output){tensor}));
    }
    taps_print(result, NULL);
    json_print(taps_json(result, pool_array(result->tap_count, sizeof(char *))));
    if (result->profile) {
        profile_print(result, "trace");
        json_print(profile_json(result->profile, "trace"));
        json_print(trace_json("m", result));
    }
}

static void show_comparison(const void *comparison)
{
    static const struct inferd_model model = {"m", "1", "onnx"};
    const struct diff diff = {.model = &model, .comparison = comparison};
    diff_print(&diff, NULL);
    json_print(diff_json(&diff, NULL));
    page_save("/dev/null", &diff);
}

static const struct kind {
    decoder *decode;
    void (*show)(const void *reply);
    bool has_buffers;
} kinds[] = {
    {decode_execute_response, show_result},  {decode_execute_response, show_result, true},
    {decode_load_response, show_model},      {decode_describe_response, show_model},
    {decode_graph_response, show_graph},     {decode_list_response, show_list},
    {decode_optimize_response, show_report}, {decode_compare_response, show_comparison},
};

/* For the first and the third output. */
static struct buffers new_buffers(void)
{
    struct inferd_buffer *items = pool_array(3, sizeof *items);
    items[0] = (struct inferd_buffer){pool_array(BUFFER_BYTES, 1), BUFFER_BYTES};
    items[2] = (struct inferd_buffer){pool_array(BUFFER_BYTES, 1), BUFFER_BYTES};
    return (struct buffers){items, 3};
}

static void check_failure(const struct failure *failure)
{
    REQUIRE(failure->status != INFERD_OK && *failure->message, "status %d\n", failure->status);
}

static void decode_and_show(const struct kind *kind, struct message *message)
{
    struct failure failure;
    failure_clear(&failure);
    void *reply = kind->decode(message, &failure);
    reply ? kind->show(reply) : check_failure(&failure);
    inferd_free(reply);
}

void parse_reply(uint8_t choice, const uint8_t *data, size_t size)
{
    const size_t kind_count = sizeof kinds / sizeof *kinds;
    const struct kind *kind = &kinds[choice % kind_count];
    struct failure failure;
    struct message message = {0};
    REQUIRE(message_allocate(&message, size), "out of memory\n");
    if (kind->has_buffers)
        message.buffers = new_buffers();
    bool ok = true;
    for (size_t at = 0, part = 0; ok && at < size; at += part) {
        part = next_part(choice / kind_count, size - at);
        ok = message_append(&message, data + at, part, &failure);
    }
    if (ok && kind->decode == decode_optimize_response)
        decode_search_progress(&message, &(struct inferd_search_progress){0});
    ok ? decode_and_show(kind, &message) : check_failure(&failure);
    message_free(&message);
}

static bool send_all(struct session *session)
{
    while (session_fill_outbox(session) && session->outbox.size > 0)
        chunk_queue_consume(&session->outbox, session->outbox.size);
    return !session->problem;
}

/* Streams 1, 3 and 5: one with buffers, one with many replies, and one that is still sending. */
static void start_calls(struct session *session, struct call *calls)
{
    struct failure failure;
    calls[0].buffers = new_buffers();
    calls[1].streams_replies = true;
    for (int i = 0; i < CALLS; i++) {
        calls[i].path = "/inferd.v1.Runtime/Execute";
        calls[i].deadline_ms = INT64_MAX;
        calls[i].request_complete = i < 2;
        REQUIRE(call_begin_message(&calls[i], 0, &failure), "%s\n", failure.message);
        session_start(session, &calls[i]);
    }
}

void parse_http2_replies(uint8_t choice, const uint8_t *data, size_t size)
{
    struct call_list ended;
    struct session session;
    call_list_init(&ended);
    REQUIRE(session_init(&session, (struct origin){"http", "test"}, &ended), "out of memory\n");
    struct call *calls = pool_array(CALLS, sizeof *calls);
    start_calls(&session, calls);
    for (size_t at = 0, part = 0; send_all(&session) && at < size; at += part) {
        part = next_part(choice, size - at);
        if (!session_receive(&session, data + at, part))
            break;
    }
    session_abandon(&session, &(struct failure){INFERD_UNAVAILABLE, "closed"});
    REQUIRE(ended.count == CALLS, "%zu calls ended\n", ended.count);
    for (struct call *call = calls; call < calls + CALLS; call++) {
        call->failure.status == INFERD_OK ? decode_and_show(kinds, &call->reply)
                                          : check_failure(&call->failure);
        call_free(call);
    }
    session_free(&session);
}
