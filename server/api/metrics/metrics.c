/* GET /metrics. */
#include "api/metrics/metrics.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "api/rpc/rpc.h"
#include "api/services.h"
#include "base/budget.h"
#include "base/checked.h"
#include "base/limit.h"

static void write_value(struct buffer *out, const char *name, const char *type, const char *help,
                        double value)
{
    write_family(out, name, type, help);
    buffer_printf(out, "%s %.15g\n", name, value);
}

/* The first numbers after `label` near the start of a file in /proc, which a sandbox may hide. */
static bool read_numbers(const char *path, const char *label, uint64_t *numbers, size_t count)
{
    char text[512];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t size = read(file, text, sizeof text - 1);
    close(file);
    text[MAX(size, 0)] = '\0';
    char *at = strstr(text, label);
    if (!at)
        return false;
    at += strlen(label);
    for (size_t i = 0; i < count; i++)
        numbers[i] = strtoull(at, &at, 10);
    return true;
}

/* CPU utilisation since the last scrape. Two scrapes within one clock tick get the same value. */
static double utilization(uint64_t idle, uint64_t total)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t last_idle, last_total;
    static double share;
    pthread_mutex_lock(&lock);
    if (total > last_total) {
        share = 1 - ((double)idle - (double)last_idle) / (double)(total - last_total);
        last_idle = idle;
        last_total = total;
    }
    double result = MAX(0, MIN(share, 1));
    pthread_mutex_unlock(&lock);
    return result;
}

static void write_machine(struct buffer *out)
{
    enum { IDLE = 3, IO_WAIT = 4, STATES = 8 };
    uint64_t ticks[STATES], total = 0, available;
    if (read_numbers("/proc/stat", "cpu ", ticks, STATES)) {
        for (size_t i = 0; i < STATES; i++)
            total += ticks[i];
        write_value(out, "nv_cpu_utilization", "gauge",
                    "How busy the machine's CPUs were since the last scrape, from 0 to 1.",
                    utilization(ticks[IDLE] + ticks[IO_WAIT], total));
    }
    if (read_numbers("/proc/meminfo", "MemTotal:", &total, 1) &&
        read_numbers("/proc/meminfo", "MemAvailable:", &available, 1)) {
        write_value(out, "nv_cpu_memory_total_bytes", "gauge", "The machine's memory.",
                    (double)total * 1024);
        write_value(out, "nv_cpu_memory_used_bytes", "gauge",
                    "The machine's memory that is in use.", (double)(total - available) * 1024);
    }
}

static void write_process(struct buffer *out)
{
    uint64_t pages[2];
    if (read_numbers("/proc/self/statm", "", pages, COUNT_OF(pages)))
        write_value(out, "process_resident_memory_bytes", "gauge", "The daemon's resident memory.",
                    (double)pages[1] * (double)sysconf(_SC_PAGESIZE));
    struct timespec used;
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0)
        write_value(out, "process_cpu_seconds_total", "counter", "The daemon's CPU time.",
                    (double)used.tv_sec + (double)used.tv_nsec / 1e9);
    write_value(out, "inferd_memory_in_flight_bytes", "gauge",
                "Memory that requests, runs and unread replies hold.", (double)budget_used());
    write_value(out, "inferd_memory_limit_bytes", "gauge", "The most that they may hold.",
                (double)limits.memory_bytes);
    write_family(out, "inferd_build_info", "gauge", "Always 1.");
    buffer_add_text(out, "inferd_build_info{version=\"" INFERD_VERSION "\"} 1\n");
}

static void write_traffic(struct buffer *out, const struct traffic *traffic)
{
    write_value(out, "inferd_open_connections", "gauge", "Connections that are open.",
                (double)atomic_load(&traffic->open_connections));
    write_value(out, "inferd_connections_total", "counter", "Connections that were accepted.",
                (double)atomic_load(&traffic->accepted_connections));
    write_family(out, "inferd_refusals_total", "counter",
                 "Connections and calls that were turned away before they reached a model.");
    for (enum refusal refusal = 0; refusal < REFUSAL_COUNT; refusal++)
        buffer_printf(out, "inferd_refusals_total{reason=\"%s\"} %" PRIu64 "\n",
                      refusal_name(refusal), atomic_load(&traffic->refusals[refusal]));
}

static void write_missing_models(struct buffer *out, const struct catalog *catalog,
                                 const struct index_row *rows, size_t row_count)
{
    const struct catalog_counts *counts = catalog_counts(catalog);
    write_value(out, "inferd_model_load_failures_total", "counter",
                "Loads that failed, each retry included.",
                (double)atomic_load(&counts->failed_loads));
    const char *name = "inferd_model_load_failed";
    write_family(out, name, "gauge", "1 for each model or version whose last load failed.");
    for (size_t i = 0; i < row_count; i++) {
        const struct index_row *row = &rows[i];
        struct error ignored; /* a name that is refused might need escaping */
        if (!row->failed || !model_check_name(row->name, &ignored))
            continue;
        buffer_printf(out, "%s{model=\"%s\",version=\"", name, row->name);
        if (row->version != NO_VERSION)
            buffer_printf(out, "%" PRId64, row->version);
        buffer_printf(out, "\"} 1\n");
    }
    name = "inferd_unknown_model_requests_total";
    write_family(out, name, "counter", "Calls that named a model or version that is not served.");
    buffer_printf(out, "%s{reason=\"unknown\"} %" PRIu64 "\n", name,
                  atomic_load(&counts->unknown_calls));
    buffer_printf(out, "%s{reason=\"not_loaded\"} %" PRIu64 "\n", name,
                  atomic_load(&counts->unserved_calls));
}

static struct reply *scrape(struct rpc *rpc, const void *message, struct error *err)
{
    (void)message;
    struct buffer out = {0};
    struct index_row *rows;
    size_t row_count;
    if (!catalog_index(rpc->api->catalog, rpc->builder.arena, &rows, &row_count, err) ||
        !write_model_metrics(&out, rpc->api->registry, rpc->builder.arena, err))
        return NULL;
    write_missing_models(&out, rpc->api->catalog, rows, row_count);
    write_value(&out, "inferd_ready", "gauge", "1 while the daemon wants requests.",
                api_is_ready(rpc->api));
    write_traffic(&out, call_traffic(rpc->call));
    write_process(&out);
    write_machine(&out);
    rpc->builder.http->content_type = "text/plain; version=0.0.4; charset=utf-8";
    return buffer_reply(&out, 0, err);
}

static const struct route routes[] = {
    {"GET",
     "/metrics",
     {"Metrics", ACCESS_INFER, SMALL_BYTES, RPC(scrape, .place = on_loop_for_few_models),
      .is_probe = true}},
};

const struct service metrics_service = {.routes = routes, .route_count = COUNT_OF(routes)};
