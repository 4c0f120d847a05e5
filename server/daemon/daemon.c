#include "daemon/daemon.h"

#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/spool.h"
#include "daemon/life_cycle.h"
#include "daemon/machine.h"
#include "daemon/systemd.h"
#include "ops/tuned/isa/isa.h"

/* Where Triton's clients and dashboards look. */
static const char *default_addresses[] = {"127.0.0.1:8000", "127.0.0.1:8001", "127.0.0.1:8002"};

struct daemon {
    const struct settings *settings;
    uv_loop_t loop;
    struct api api;
    struct server_options server_options;
    struct server *server;
    struct life_cycle life_cycle;
};

static bool prepare_process(const struct settings *settings, struct error *err)
{
    limits = settings->limits;
    budget_init(settings->threads);
    spool_set_second_folder(settings->state_dir);
    if (settings->isa && !isa_cap(settings->isa, err))
        return wrap(err, "--isa");
    log_info("version %s, with %zu %s and %s kernels", INFERD_VERSION, settings->threads,
             settings->threads == 1 ? "worker" : "workers", isa_best()->isa);
    size_t descriptors = machine_raise_descriptors();
    if (descriptors < limits.connections)
        log_warning("only %zu files may be open, which is fewer than --max-connections, %zu",
                    descriptors, limits.connections);
    return true;
}

static bool make_server(struct daemon *daemon, struct error *err)
{
    const struct settings *settings = daemon->settings;
    daemon->server_options = (struct server_options){
        .services = api_services,
        .context = &daemon->api,
        .tls_cert = settings->tls_cert,
        .tls_key = settings->tls_key,
        .tls_client_ca = settings->tls_client_ca,
        .tokens = settings->tokens,
        .admin_users = settings->admin_users.items,
        .admin_user_count = settings->admin_users.count,
        .admin_groups = settings->admin_groups.items,
        .admin_group_count = settings->admin_groups.count,
        .allow_remote_admin = settings->allow_remote_admin,
        .allowed_origins = settings->allowed_origins.items,
        .allowed_origin_count = settings->allowed_origins.count,
        .allowed_hosts = settings->allowed_hosts.items,
        .allowed_host_count = settings->allowed_hosts.count,
    };
    daemon->server = server_new(&daemon->loop, &daemon->server_options, err);
    return daemon->server != NULL;
}

static bool load_models(struct daemon *daemon, struct error *err)
{
    const struct settings *settings = daemon->settings;
    daemon->api.services = api_services;
    daemon->api.registry = registry_new((int)settings->threads, err);
    if (!daemon->api.registry)
        return false;
    /* KServe sets this when a sidecar makes the path after this container has started. */
    const char *init_mode = getenv("MODEL_INIT_MODE");
    struct catalog_options options = {
        .repositories = settings->repositories.items,
        .repository_count = settings->repositories.count,
        .model_name = settings->model_name,
        .control_mode = settings->control_mode,
        .load_models = settings->startup_models.items,
        .load_model_count = settings->startup_models.count,
        .state_dir = settings->state_dir,
        .await_repositories = init_mode && strcmp(init_mode, "async") == 0,
        .allow_sparse_files = settings->allow_sparse_files,
        .changed = life_cycle_catalog_changed,
        .context = &daemon->life_cycle,
    };
    daemon->api.catalog = catalog_open(daemon->api.registry, &options, err);
    return daemon->api.catalog != NULL;
}

static bool open_listeners(struct daemon *daemon, struct error *err)
{
    size_t passed = (size_t)systemd_socket_count();
    struct strings named = daemon->settings->addresses;
    if (passed + named.count == 0)
        named = (struct strings){default_addresses, COUNT_OF(default_addresses)};
    struct arena arena = {0};
    struct address *addresses = arena_array(&arena, passed + named.count, sizeof *addresses);
    bool ok = addresses || fail_memory(err);
    for (size_t i = 0; ok && i < passed; i++)
        ok = server_adopt(daemon->server, SYSTEMD_FIRST_SOCKET + (int)i, &addresses[i], err);
    for (size_t i = 0; ok && i < named.count; i++)
        ok = address_parse(&addresses[passed + i], named.items[i], err) &&
             server_listen(daemon->server, &addresses[passed + i], err);
    /* Scripts wait for these lines, so none is written unless all listeners work. */
    for (size_t i = 0; ok && i < passed + named.count; i++)
        log_info("listening on %s", address_text(&addresses[i]).chars);
    arena_free(&arena);
    return ok;
}

/* Certificates are read first, so that a bad one fails before the slow model loads. Ports open
 * last, as a probe may take an open port for readiness. */
static bool start(struct daemon *daemon, struct error *err)
{
    return life_cycle_init(&daemon->life_cycle, &daemon->loop, daemon->settings, err) &&
           make_server(daemon, err) && load_models(daemon, err) &&
           life_cycle_start(&daemon->life_cycle, &daemon->api, daemon->server, err) &&
           open_listeners(daemon, err);
}

static void shut_down(struct daemon *daemon)
{
    /* Stop the workers first: one may still be inside call_end for its last call. */
    registry_free(daemon->api.registry);
    catalog_free(daemon->api.catalog);
    server_free(daemon->server);
    life_cycle_close(&daemon->life_cycle);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    uv_loop_close(&daemon->loop);
}

bool daemon_run(const struct settings *settings, struct error *err)
{
    if (!prepare_process(settings, err))
        return false;
    struct daemon daemon = {.settings = settings};
    int status = uv_loop_init(&daemon.loop);
    if (status < 0)
        return fail(err, ERR_INTERNAL, "cannot make the event loop: %s", uv_strerror(status));
    bool started = start(&daemon, err);
    if (started) {
        systemd_notify("READY=1\nSTATUS=Serving");
        uv_run(&daemon.loop, UV_RUN_DEFAULT);
    }
    shut_down(&daemon);
    return started;
}
