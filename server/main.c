/* The daemon: settings, signals and wiring. */
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/api.h"
#include "base/checked.h"
#include "base/log.h"
#include "models/repository.h"
#include "net/server.h"
#include "settings.h"

enum {
    /* Kubernetes kills a process 30 seconds after SIGTERM. */
    DRAIN_LIMIT_MS = 20000,
    TRIM_INTERVAL_MS = 30000,
    HEAP_SLACK_BYTES = 16 << 20,
    EXIT_USAGE = 2,
};

static const int stop_signals[] = {SIGTERM, SIGINT};
static const struct service *const services[] = {&inference_service, &runtime_service, NULL};

struct daemon {
    uv_loop_t loop;
    struct api api;
    struct server *server;
    uv_signal_t signals[COUNT_OF(stop_signals)];
    uv_timer_t trim;
};

static void exit_at_once(int number)
{
    (void)number;
    _exit(EXIT_SUCCESS);
}

static bool load_models(struct daemon *daemon, const struct settings *settings, struct error *err)
{
    /* Loading may take long, and there is nothing to finish yet. */
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        signal(stop_signals[i], exit_at_once);
    daemon->api.registry = registry_new(settings->threads, err);
    if (!daemon->api.registry)
        return false;
    for (size_t i = 0; i < settings->repository_count; i++)
        if (!repository_load(daemon->api.registry, settings->repositories[i], settings->model_name,
                             err))
            return false;
    return true;
}

static void on_stop_signal(uv_signal_t *handle, int number)
{
    (void)number;
    struct daemon *daemon = handle->loop->data;
    bool again = daemon->api.stopping;
    daemon->api.stopping = true;
    log_info("%s", again ? "stopping now" : "stopping once the running calls have finished");
    server_drain(daemon->server, again ? 0 : DRAIN_LIMIT_MS);
}

static void on_trim(uv_timer_t *timer)
{
    struct daemon *daemon = timer->loop->data;
    registry_trim(daemon->api.registry);
}

/* These do not keep the loop running: it ends when the server has drained. */
static bool start_housekeeping(struct daemon *daemon, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_t *handle = &daemon->signals[i];
        if (uv_signal_init(&daemon->loop, handle) < 0 ||
            uv_signal_start(handle, on_stop_signal, stop_signals[i]) < 0)
            return fail(err, ERR_INTERNAL, "cannot watch for signals");
        uv_unref((uv_handle_t *)handle);
    }
    uv_timer_init(&daemon->loop, &daemon->trim);
    uv_timer_start(&daemon->trim, on_trim, TRIM_INTERVAL_MS, TRIM_INTERVAL_MS);
    uv_unref((uv_handle_t *)&daemon->trim);
    return true;
}

static bool start_server(struct daemon *daemon, struct settings *settings, struct error *err)
{
    struct server_options options = {.services = services, .context = &daemon->api};
    daemon->server = server_new(&daemon->loop, &options, err);
    if (!daemon->server)
        return false;
    for (size_t i = 0; i < settings->address_count; i++)
        if (!server_listen(daemon->server, &settings->addresses[i], err))
            return false;
    /* Scripts wait for these lines, so none is written unless all listeners work. */
    for (size_t i = 0; i < settings->address_count; i++)
        log_info("listening on %s", address_text(&settings->addresses[i]).chars);
    return true;
}

static void close_handle(uv_handle_t *handle)
{
    if (handle->loop)
        uv_close(handle, NULL);
}

static void shut_down(struct daemon *daemon)
{
    /* The workers go first: one may still be leaving the call that it ended last. */
    registry_free(daemon->api.registry);
    server_free(daemon->server);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        close_handle((uv_handle_t *)&daemon->signals[i]);
    close_handle((uv_handle_t *)&daemon->trim);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    uv_loop_close(&daemon->loop);
}

/* By default glibc hands an image-sized buffer back to the kernel after most requests. Faulting it
 * in again then costs more than receiving and sending it. */
static void keep_buffers_warm(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, HEAP_SLACK_BYTES);
    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK_BYTES);
#endif
}

static bool serve(struct settings *settings, struct error *err)
{
    keep_buffers_warm();
    signal(SIGPIPE, SIG_IGN);
    struct daemon daemon = {0};
    int status = uv_loop_init(&daemon.loop);
    if (status < 0)
        return fail(err, ERR_INTERNAL, "cannot make the event loop: %s", uv_strerror(status));
    daemon.loop.data = &daemon;
    bool started = load_models(&daemon, settings, err) && start_housekeeping(&daemon, err) &&
                   start_server(&daemon, settings, err);
    if (started)
        uv_run(&daemon.loop, UV_RUN_DEFAULT);
    shut_down(&daemon);
    return started;
}

int main(int argc, char **argv)
{
    struct settings settings;
    struct error err;
    int status = EXIT_SUCCESS;
    if (!settings_parse(&settings, argc, argv, &err)) {
        log_error("%s (see inferd --help)", err.message);
        status = EXIT_USAGE;
    } else if (settings.show_help) {
        settings_print_help(stdout);
    } else if (settings.show_version) {
        puts("inferd " INFERD_VERSION);
    } else if (!serve(&settings, &err)) {
        log_error("%s", err.message);
        status = EXIT_FAILURE;
    }
    settings_free(&settings);
    return status;
}
