#include "daemon/setting_table.h"

#include <ctype.h>
#include <string.h>

#include "base/affinity.h"
#include "base/checked.h"
#include "base/suggest.h"
#include "daemon/machine.h"
#include "net/io/address.h"
#include "ops/tensor/tensor.h"
#include "serving/model.h"

enum { MAX_THREADS = 1024, MAX_NAME_LENGTH = 48 };

static bool check_address(const char *text, struct error *err)
{
    struct address address;
    return address_parse(&address, text, err);
}

static bool check_startup_model(const char *name, struct error *err)
{
    return strcmp(name, "*") == 0 || model_check_name(name, err);
}

static const char *const control_modes[] = {
    [CONTROL_POLL] = "poll", [CONTROL_EXPLICIT] = "explicit", [CONTROL_NONE] = "none", NULL};

/* These give a row's value_name, offset and type. */
#define AT(field) offsetof(struct settings, field)
/* clang-format off */
#define SWITCH(field) NULL, AT(field), {VALUE_SWITCH}
#define COUNT(field, least, most) "N", AT(field), {VALUE_COUNT, least, most}
#define SIZE(field, least, most) "SIZE", AT(field), {VALUE_SIZE, least, most}
#define DURATION(field) "TIME", AT(field), {VALUE_DURATION}
#define CHOICE(word, field, names) word, AT(field), {VALUE_CHOICE, .choices = (names)}
#define STRING(word, field, checker) word, AT(field), {VALUE_STRING, .check = (checker)}
#define LIST(word, field, checker) word, AT(field), {VALUE_LIST, .check = (checker)}
/* clang-format on */

const struct setting setting_table[] = {
    {"model-repository", LIST("PATH", repositories, NULL),
     "Serve the models in this folder, or this one file.", .heading = "Models"},
    {"model-name", STRING("NAME", model_name, model_check_name),
     "A name to serve under, where a repository holds a single model. The server is ready only "
     "while this name is served."},
    {"model-control-mode", CHOICE("MODE", control_mode, control_modes),
     "With poll, follow changes to the repositories. With explicit, load only what load-model and "
     "clients name. With none, load everything at the start and refuse calls that change a model."},
    {"load-model", LIST("NAME", startup_models, check_startup_model),
     "In explicit mode, load this model at the start; * is all of them."},
    {"repository-poll-interval", DURATION(poll_interval_ns),
     "In poll mode, how often to look for changes; 0 is only on SIGHUP."},
    {"allow-sparse-files", SWITCH(allow_sparse_files),
     "Load files that have holes. Without it they are taken for unfinished downloads. It is for "
     "file systems that store runs of zeros as holes, such as ZFS with compression."},
    {"state-dir", STRING("DIR", state_dir, NULL),
     "Keep what clients load, optimize and unload in this folder, so that it outlasts a restart."},

    {"listen", LIST("ADDRESS", addresses, check_address),
     "HOST:PORT, [IPV6]:PORT or unix:PATH; port 0 takes a free one. Each serves every protocol.",
     "the sockets that systemd passes, or else ports 8000, 8001 and 8002 of 127.0.0.1",
     .heading = "Listeners and access"},
    {"tls-cert", STRING("FILE", tls_cert, NULL), "Serve TLS with this certificate chain, in PEM."},
    {"tls-key", STRING("FILE", tls_key, NULL), "The certificate's private key, in PEM."},
    {"tls-client-ca", STRING("FILE", tls_client_ca, NULL),
     "Require a client certificate that one of these authorities signed."},
    {"tokens", STRING("FILE", tokens, NULL),
     "Require a bearer token from this file, whose lines are \"infer TOKEN\" or \"admin TOKEN\"."},
    {"admin-user", LIST("USER", admin_users, NULL),
     "Without tokens, let this user, by name or number, load, optimize, unload and inspect models "
     "over loopback. Root and the daemon's own user always may."},
    {"admin-group", LIST("GROUP", admin_groups, NULL),
     "Like admin-user, for each member of this group. SIGHUP reads its members again."},
    {"allow-remote-admin", SWITCH(allow_remote_admin),
     "Without tokens, let every user of every machine load, optimize, unload and inspect models."},
    {"allow-origin", LIST("ORIGIN", allowed_origins, NULL),
     "Let web pages from this origin, such as https://example.com, make calls; * is any."},
    {"allow-host", LIST("HOST", allowed_hosts, NULL),
     "Accept this name in the Host header of calls to a loopback address; * is any."},

    {"threads", COUNT(threads, 1, MAX_THREADS), "How many workers run models.",
     "one for each CPU that affinity and the cgroup quota allow", .heading = "Running"},
    {"spin-time", DURATION(limits.spin_ns),
     "While requests come more often than this, workers that help with them stay awake for this "
     "long after each. That makes small models faster, and uses more CPU time; 0 turns it off.",
     "1ms, or 0 under a cgroup CPU quota"},
    {"isa", STRING("NAMES", isa, NULL),
     "Use only these instruction sets, separated by commas, and those that they need: portable, "
     "avx2, "
     "avxvnni, avx512, avx512vnni or avx512bf16 on x86-64; portable, neon, neondot, neoni8mm or "
     "neonbf16 on Arm.",
     "all that the processor has"},
    {"drain-delay", DURATION(drain_delay_ns),
     "After SIGTERM, how long to go on taking calls while readiness fails, so that load balancers "
     "can notice."},
    {"drain-timeout", DURATION(drain_timeout_ns),
     "After that delay, how long the calls that have begun may take before they are cancelled."},
    {"log-level", CHOICE("LEVEL", log_level, log_level_names),
     "The least that is logged: error, warning, info or debug."},
    {"log-format", CHOICE("FORMAT", log_format, log_format_names),
     "The form of each line on standard error: text or json."},

    {"max-message-size", SIZE(limits.message_bytes, 1, INT32_MAX),
     "The largest message or body, also once it is decompressed.", .heading = "Limits"},
    {"max-upload-size", SIZE(limits.upload_bytes, 1, 0),
     "The largest model that a client may upload, with all its files."},
    {"max-nesting", COUNT(limits.nesting, 1, 1000),
     "The deepest nesting of JSON, of a model's config and of a model's messages."},
    {"max-rank", COUNT(limits.rank, 1, MAX_RANK), "The most dimensions of a tensor."},
    {"max-layers", COUNT(limits.layers, 1, 1 << 24), "The most layers of a model."},
    {"max-fold-memory", SIZE(limits.fold_bytes, 0, 0),
     "How much a model's constants may grow by being folded."},
    {"max-fold-work", COUNT(limits.fold_work, 0, 0),
     "The most operations to spend on folding a model's constants."},
    {"max-loop-iterations", COUNT(limits.loop_iterations, 1, INT64_C(1) << 40),
     "The most iterations that the loops of a model may take in one request, all together."},
    {"max-request-memory", SIZE(limits.request_bytes, 1, 0),
     "The most working memory and results of one request."},
    {"max-memory", SIZE(limits.memory_bytes, 1, 0),
     "The most memory that all requests and replies hold together. Models are not counted.",
     "half of the machine's memory, or of the cgroup's limit"},
    {"max-queue-length", COUNT(limits.queue_length, 1, INT32_MAX),
     "The most requests that wait for one model."},
    {"max-batch-size", COUNT(limits.batch_rows, 1, INT32_MAX),
     "The most rows that waiting requests are joined into, where the model's config names no "
     "number; 1 joins none."},
    {"max-connections", COUNT(limits.connections, 1, INT32_MAX), "The most open connections."},
    {"max-streams", COUNT(limits.streams, 1, INT32_MAX),
     "The most calls at once on one connection."},

    {"handshake-timeout", DURATION(limits.handshake_ns),
     "From accepting a connection to its first whole header.", .heading = "Timeouts (0 is none)"},
    {"idle-timeout", DURATION(limits.idle_ns), "For a connection that has no call."},
    {"stall-timeout", DURATION(limits.stall_ns), "For a body or a reply that makes no progress."},
    {"max-connection-age", DURATION(limits.connection_age_ns),
     "Ask a client to reconnect after this long, which spreads clients over new replicas."},
    {"keepalive-interval", DURATION(limits.keepalive_ns),
     "How long an HTTP/2 client may be silent before it is pinged."},

    {"config", STRING("FILE", config, NULL), "Read settings from this file.",
     .heading = "Other options", .reach = REACH_NOT_FILE},
    {"show-settings", SWITCH(show_settings), "Check the settings, print them, and exit.",
     .reach = REACH_FLAG_ONLY},
    {"help", SWITCH(show_help), "Print a summary of the options.", .reach = REACH_FLAG_ONLY},
    {"version", SWITCH(show_version), "Print the version.", .reach = REACH_FLAG_ONLY},
    {NULL},
};
_Static_assert(COUNT_OF(setting_table) <= MAX_SETTINGS, "raise MAX_SETTINGS");

struct settings settings_defaults(void)
{
    const int64_t second = 1000000000;
    size_t cpus = machine_cpus();
    struct settings settings = {
        .poll_interval_ns = 5 * second,
        .threads = MIN(cpus, MAX_THREADS),
        .drain_timeout_ns = 20 * second, /* Kubernetes kills 30 seconds after SIGTERM */
        .log_level = LOG_LEVEL_INFO,
        .limits = limits,
    };
    /* The other half is for the models. */
    settings.limits.memory_bytes = machine_memory() / 2 >> 20 << 20;
    /* Spinning would use up a quota that requests need. */
    settings.limits.spin_ns = cpus < affinity_cpus() ? 0 : second / 1000;
    return settings;
}

const struct setting *setting_find(const char *name)
{
    for (const struct setting *row = setting_table; row->name; row++)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

struct text setting_variable(const struct setting *row)
{
    struct text variable = {0};
    text_add(&variable, "INFERD_");
    for (const char *c = row->name; *c; c++)
        text_add(&variable, "%c", *c == '-' ? '_' : toupper((unsigned char)*c));
    return variable;
}

/* What Triton and KServe's runtimes call the same thing. */
static const struct {
    const char *theirs, *ours;
} synonyms[] = {
    {"model-store", "model-repository"},
    {"model-dir", "model-repository"},
    {"http-port", "listen"},
    {"grpc-port", "listen"},
    {"metrics-port", "listen"},
    {"repository-poll-secs", "repository-poll-interval"},
    {"exit-timeout-secs", "drain-timeout"},
    {"log-verbose", "log-level"},
};

const struct setting *setting_nearest(const char *name, size_t most_edits)
{
    char plain[MAX_NAME_LENGTH + 1] = {0};
    for (size_t i = 0; i < MAX_NAME_LENGTH && name[i]; i++)
        plain[i] = (char)(name[i] == '_' ? '-' : tolower((unsigned char)name[i]));
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (strcmp(synonyms[i].theirs, plain) == 0)
            return setting_find(synonyms[i].ours);

    struct suggestion suggestion = {.given = plain};
    for (const struct setting *row = setting_table; row->name; row++)
        suggestion_consider(&suggestion, row->name);
    return suggestion.best && suggestion.edits <= most_edits ? setting_find(suggestion.best) : NULL;
}
