/* inferd.v1.Runtime.Optimize. */
#include <assert.h>

#include "api/rpc/rpc.h"
#include "api/runtime/calls.h"
#include "api/runtime/messages.h"
#include "runtime/diagnosis/calibrate.h"
#include "runtime/diagnosis/guard.h"
#include "runtime/graph/layer_names.h"

struct optimization {
    struct rpc *rpc;
    const Inferd__V1__OptimizeRequest *request;
    struct bulk samples;
    struct program_options options;
    struct guard guard;
};

static_assert((int)STAGE_CALIBRATING == INFERD__V1__OPTIMIZE_PROGRESS__STAGE__STAGE_CALIBRATING &&
                  (int)STAGE_TIMING == INFERD__V1__OPTIMIZE_PROGRESS__STAGE__STAGE_TIMING &&
                  (int)STAGE_RANKING == INFERD__V1__OPTIMIZE_PROGRESS__STAGE__STAGE_RANKING,
              "the stages are numbered as in the schema");

static bool send_progress(struct progress *progress, struct error *err)
{
    struct rpc *rpc = CONTAINER_OF(progress, struct optimization, guard.progress)->rpc;
    /* Skip the report if the client is behind: the next one supersedes it. */
    if (!call_is_writable(rpc->call))
        return true;
    Inferd__V1__OptimizeProgress message = INFERD__V1__OPTIMIZE_PROGRESS__INIT;
    message.total_layers = progress->total;
    message.settled_layers = progress->settled;
    message.kept_layers = progress->kept;
    message.trials = progress->trials;
    message.stage = (Inferd__V1__OptimizeProgress__Stage)progress->stage;
    message.stage_done = progress->stage_done;
    message.stage_total = progress->stage_total;
    Inferd__V1__OptimizeResponse response = INFERD__V1__OPTIMIZE_RESPONSE__INIT;
    response.event_case = INFERD__V1__OPTIMIZE_RESPONSE__EVENT_PROGRESS;
    response.progress = &message;
    struct reply *reply = builder_pack(&rpc->builder, &response.base, err);
    return reply && call_write(rpc->call, reply, err);
}

static bool check_options(const struct optimization *work, const struct model *model,
                          struct error *err)
{
    const struct program_options *options = &work->options;
    const enum precision precision = options->precision;
    const double tolerance = work->request->tolerance;
    const bool has_samples = work->samples.count > 0;
    if (has_samples && !(tolerance > 0) && !(precision == PRECISION_INT8 && tolerance == 0))
        return fail(err, ERR_INVALID, "samples need a positive tolerance, but it is %g", tolerance);
    if (!has_samples && tolerance != 0)
        return fail(err, ERR_INVALID, "a tolerance needs samples to be measured on");
    if (!has_samples && precision == PRECISION_AUTO)
        return fail(err, ERR_INVALID, "auto needs samples and a tolerance");
    if (has_samples && precision == PRECISION_DEFAULT)
        return fail(err, ERR_INVALID, "keeping layers in fp32 needs a precision to keep them from");
    if (options_unquantise(options) && !graph_is_quantised(model->loaded))
        return fail(err, ERR_INVALID,
                    "keeping layers in fp32 needs a precision to keep them from, or a model that "
                    "came quantised");
    return check_precision(model->program, options, has_samples, err);
}

static bool check_request(const struct optimization *work, const struct model *model,
                          struct error *err)
{
    const struct program_options *options = &work->options;
    if (!check_options(work, model, err))
        return false;
    /* Checked now, as the search may take minutes. */
    if (!catalog_check_changeable(work->rpc->api->catalog, err))
        return false;
    const char *new_name = work->request->publish_as;
    if (*new_name && !model_check_name(new_name, err))
        return false;
    if (!work->request->replace &&
        !catalog_check_copy(work->rpc->api->catalog, model->name, new_name, err))
        return false;
    return graph_check_layers(model->loaded, options->keep_fp32, options->keep_fp32_count, err);
}

static bool keep_within_tolerance(struct optimization *work, const struct model *model,
                                  struct error *err)
{
    work->guard.tolerance = work->request->tolerance;
    work->guard.progress.report = send_progress;
    work->options.threads = model->options.threads;
    return read_samples(&work->rpc->decoder, model, &work->samples, &work->guard.samples, err) &&
           call_begin(work->rpc->call, err) &&
           guard_search(&(struct trial_context){work->rpc->team, &work->rpc->call->cancelled,
                                                work->rpc->call->deadline, checkpoint_current()},
                        model->program, &work->options, &work->guard, err);
}

static struct reply *publish(struct optimization *work, const struct model *before,
                             struct error *err)
{
    struct rpc *rpc = work->rpc;
    struct model *after = catalog_optimize(rpc->api->catalog, before, &work->options,
                                           work->request->publish_as, work->request->replace, err);
    if (!after)
        return NULL;
    Inferd__V1__OptimizeReport__Guard guard = INFERD__V1__OPTIMIZE_REPORT__GUARD__INIT;
    guard.unguarded_error = work->guard.unguarded_error;
    guard.error = work->guard.error;
    guard.trials = work->guard.progress.trials;
    guard.target_error = work->guard.target;
    guard.fp32_ns = (uint64_t)work->guard.fp32_ns;
    guard.unguarded_ns = (uint64_t)work->guard.unguarded_ns;
    guard.served_ns = (uint64_t)work->guard.ns;
    Inferd__V1__OptimizeResponse response = INFERD__V1__OPTIMIZE_RESPONSE__INIT;
    response.event_case = INFERD__V1__OPTIMIZE_RESPONSE__EVENT_REPORT;
    response.report = write_report(&rpc->builder, before, after);
    if (response.report)
        add_origin(&rpc->builder, rpc->api->catalog, response.report->model);
    if (response.report && work->samples.count)
        response.report->guard = &guard;
    struct reply *reply = builder_pack(&rpc->builder, &response.base, err);
    model_unref(after);
    return reply;
}

struct reply *answer_optimize(struct rpc *rpc, const void *unused, struct error *err)
{
    (void)unused;
    struct optimization work = {.rpc = rpc, .samples.number = TENSORS_FIELD};
    work.request = bulk_decode(&rpc->decoder, &inferd__v1__optimize_request__descriptor,
                               span_of(&rpc->call->request), &work.samples, err);
    if (!work.request || !read_options(work.request->options, &work.options, err))
        return NULL;
    struct model *before =
        registry_find(rpc->api->registry, work.request->model, work.request->version, err);
    if (before && precision_has_int8(work.options.precision)) {
        work.options.ranges = before->options.ranges; /* unless samples give new ones */
        work.options.range_count = before->options.range_count;
    }
    bool ready = before && check_request(&work, before, err) &&
                 (!work.samples.count || keep_within_tolerance(&work, before, err)) &&
                 rpc_is_wanted(rpc, err);
    struct reply *reply = ready ? publish(&work, before, err) : NULL;
    arena_free(&work.guard.arena);
    model_unref(before);
    return reply;
}

/* Samples mean a long search. A large request is assumed to have them, to spare the loop a scan. */
enum rpc_place place_optimize(struct rpc *rpc)
{
    const struct span request = span_of(&rpc->call->request);
    const bool searches = request.size > SMALL_BYTES || bulk_has(request, TENSORS_FIELD);
    return searches ? RUN_ON_SEARCHER : RUN_ON_LOADER;
}
