#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "cli/bench/load.h"
#include "cli/commands.h"
#include "cli/inputs/inputs.h"
#include "cli/problem.h"
#include "cli/render/model.h"
#include "cli/render/table.h"
#include "cli/server.h"
#include "cli/text.h"

enum {
    DEFAULT_SECONDS = 10,
    DEFAULT_WARMUP_SECONDS = 1,
    DEFAULT_RATE_CONCURRENCY = 1024,
    MAX_CONCURRENCY = 100000,
    MAX_CONNECTIONS = 10000,
    MAX_RATE = 100000000,
    RANDOM_SETS = 16,
};

static const struct {
    const char *key;
    double share;
} quantiles[] = {{"p50", 0.5}, {"p90", 0.9}, {"p95", 0.95}, {"p99", 0.99}, {"p999", 0.999}, {0}};

static bool read_options(struct load *load, const struct arguments *arguments)
{
    const char *rate = option_value(arguments, "--rate");
    *load = (struct load){
        .client_count = 1,
        .set_count = RANDOM_SETS,
        .options.struct_size = sizeof load->options,
        .concurrency = rate ? DEFAULT_RATE_CONCURRENCY : 1,
        .poisson = option_value(arguments, "--poisson") != NULL,
        .warmup_seconds = DEFAULT_WARMUP_SECONDS,
        .seconds = DEFAULT_SECONDS,
    };
    if (rate &&
        (!parse_numbers(rate, 0, &load->rate, 1) || load->rate <= 0 || load->rate > MAX_RATE))
        return problem("--rate needs a positive number of requests a second, not \"%s\"", rate);
    if (load->poisson && !rate)
        return problem("--poisson needs a --rate");
    size_t priority = 0;
    if (!option_whole(arguments, "--concurrency", 1, MAX_CONCURRENCY, &load->concurrency) ||
        !option_whole(arguments, "--connections", 1, MAX_CONNECTIONS, &load->client_count) ||
        !option_whole(arguments, "--priority", 1, UINT32_MAX, &priority) ||
        !option_seconds(arguments, "--duration", false, &load->seconds) ||
        !option_seconds(arguments, "--warmup", true, &load->warmup_seconds))
        return false;
    load->options.priority = (uint32_t)priority;
    return load->client_count <= load->concurrency ||
           problem("%zu connections need a --concurrency of at least that, not %zu",
                   load->client_count, load->concurrency);
}

static bool prepare(struct load *load, struct server *server, const struct arguments *arguments)
{
    if (!server_connect(server, arguments))
        return false;
    load->options.timeout_ms = server->timeout_ms;
    load->options.signature = server->signature;
    load->model = server_describe(server, arguments->operand);
    load->inputs =
        load->model ? inputs_prepare_varied(arguments, load->model, &load->set_count) : NULL;
    if (!load->inputs)
        return false;
    load->clients = pool_array(load->client_count, sizeof(struct inferd_client *));
    for (size_t i = 0; i < load->client_count; i++) {
        if (i > 0 && !server_connect(server, arguments))
            return false;
        load->clients[i] = server->client;
    }
    return true;
}

static uint64_t failure_count(const struct tally *tally)
{
    uint64_t count = 0;
    for (int status = 0; status < STATUS_COUNT; status++)
        count += tally->failures[status];
    return count;
}

/* There is no report without a success. */
static bool check_outcome(const struct server *server, const struct tally *tally)
{
    if (tally->fatal != INFERD_OK)
        return server_refuse(server, tally->fatal, tally->messages[tally->fatal]);
    if (tally->latency.count > 0)
        return true;
    for (int status = 0; status < STATUS_COUNT; status++)
        if (tally->failures[status] > 0)
            return server_refuse(server, status, tally->messages[status]) ||
                   problem_in("every request failed");
    return problem("no request was sent after the warm-up") ||
           advise("Allow more time with --duration.");
}

static double throughput(const struct tally *tally)
{
    return tally->seconds > 0 ? (double)tally->answered / tally->seconds : 0;
}

static double mean(const struct tally *tally, double sum)
{
    return round(sum / (double)tally->latency.count);
}

static const char *ms_text(double ns)
{
    return format("%.3f", ns / 1e6);
}

static void print_latency(const struct tally *tally)
{
    const struct histogram *latency = &tally->latency;
    const char *names[TABLE_MAX_COLUMNS] = {"Latency", "min", "mean"};
    const char *values[TABLE_MAX_COLUMNS] = {"  in ms", ms_text((double)latency->min),
                                             ms_text(mean(tally, latency->sum))};
    size_t column = 3;
    for (size_t i = 0; quantiles[i].key; i++, column++) {
        names[column] = format("p%g", quantiles[i].share * 100);
        values[column] = ms_text((double)histogram_quantile(latency, quantiles[i].share));
    }
    names[column] = "max";
    values[column] = ms_text((double)latency->max);
    struct table table = {"", "lrrrrrrrr"};
    table_add_row(&table, names);
    table_add_row(&table, values);
    table_print(&table);
}

static void print_report(const struct load *load, const struct tally *tally)
{
    printf("%s: %s on %s, for %.3g s\n", printable(load->model->name),
           load->rate > 0 ? format("%g requests a second", load->rate)
                          : format("%zu in flight", load->concurrency),
           counted(load->client_count, "connection"), tally->seconds);
    printf("Throughput: %.1f requests a second\n", throughput(tally));
    printf("Requests: %" PRIu64 " succeeded, %" PRIu64 " failed\n", tally->latency.count,
           failure_count(tally));
    for (int status = 0; status < STATUS_COUNT; status++)
        if (tally->failures[status] > 0)
            printf("  %" PRIu64 " %s: %s\n", tally->failures[status], inferd_status_name(status),
                   printable(tally->messages[status]));
    print_latency(tally);
    printf("In the daemon, on average: %s ms queued, %s ms running\n",
           ms_text(mean(tally, (double)tally->queue_ns)),
           ms_text(mean(tally, (double)tally->run_ns)));
}

static json_object *latency_json(const struct tally *tally)
{
    const struct histogram *latency = &tally->latency;
    json_object *object = json_object_new_object();
    json_set(object, "min", json_number(latency->min));
    json_set(object, "mean", json_number(mean(tally, latency->sum)));
    for (size_t i = 0; quantiles[i].key; i++)
        json_set(object, quantiles[i].key,
                 json_number(histogram_quantile(latency, quantiles[i].share)));
    json_set(object, "max", json_number(latency->max));
    return object;
}

static json_object *report_json(const struct load *load, const struct tally *tally)
{
    json_object *root = json_object_new_object();
    json_set(root, "model", json_text(load->model->name));
    json_set(root, "concurrency", json_number(load->concurrency));
    json_set(root, "connections", json_number(load->client_count));
    json_set(root, "rate", load->rate > 0 ? json_number(load->rate) : NULL);
    json_set(root, "seconds", json_number(tally->seconds));
    json_set(root, "throughput", json_number(throughput(tally)));
    json_set(root, "succeeded", json_number(tally->latency.count));
    json_set(root, "failed", json_number(failure_count(tally)));
    json_set(root, "unsent", json_number(tally->unsent));
    json_object *failures = json_set(root, "failures", json_object_new_object());
    for (int status = 0; status < STATUS_COUNT; status++)
        if (tally->failures[status] > 0)
            json_set(failures, inferd_status_name(status), json_number(tally->failures[status]));
    json_set(root, "latency_ns", latency_json(tally));
    json_set(root, "mean_queue_ns", json_number(mean(tally, (double)tally->queue_ns)));
    json_set(root, "mean_run_ns", json_number(mean(tally, (double)tally->run_ns)));
    return root;
}

static bool bench(const struct arguments *arguments)
{
    struct load load;
    struct server server;
    struct tally *tally = pool_array(1, sizeof *tally);
    if (!read_options(&load, arguments) || !prepare(&load, &server, arguments) ||
        !load_run(&load, tally) || !check_outcome(&server, tally))
        return false;
    if (option_value(arguments, "--json"))
        json_print(report_json(&load, tally));
    else
        print_report(&load, tally);
    if (tally->unsent > 0)
        note("the rate was not kept up: about %s never went, as %zu were in flight already",
             counted(tally->unsent, "request"), load.concurrency);
    return true;
}

const struct command bench_command = {
    .name = "bench",
    .operand = "NAME",
    .summary = "Measure a model's throughput and latency under load",
    .options =
        (const struct option_spec[]){
            {"--concurrency", "N", "requests in flight; default 1, or with --rate at most 1024"},
            {"--rate", "R", "send this many requests a second, whether or not answers come"},
            {"--poisson", NULL, "at random intervals, not even ones"},
            {"--duration", "SECONDS", "how long to measure; default 10"},
            {"--warmup", "SECONDS", "how long to send before that; default 1"},
            {"--connections", "N", "spread the requests over this many; default 1"},
            {"--priority", "P", "1 is the most urgent; default the model's own"},
            SIGNATURE_OPTION_SPEC,
            INPUT_OPTION_SPECS,
            IMAGE_OPTION_SPECS,
            {0},
        },
    .details =
        "With no --input the data is random, and varies from request to request. With --rate,\n"
        "latency counts from when a request was due, even if it had to go later. Failures\n"
        "are counted by status. Ctrl-C ends the run early, and reports what was measured.\n",
    .examples = "inferctl bench resnet18\n"
                "inferctl bench resnet18 --concurrency 8 --duration 30 --json\n"
                "inferctl bench bert --shape 1,128 --rate 200 --poisson --timeout 0.5\n",
    .run = bench,
};
