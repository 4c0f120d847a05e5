/* libinferd: load and run models on an inferd daemon. graph.h, optimize.h and debug.h add to it.
 *
 * Errors     A call returns INFERD_OK or the reason it failed; inferd_error_message() has the
 *            words. The library never exits, prints, starts a thread or raises SIGPIPE.
 * Arguments  What you pass in is borrowed until the call returns, and no longer. The one exception
 *            is inferd_execute_async().
 * Replies    What comes back through a last `**` argument is yours, and outlives the client. One
 *            inferd_free() releases it with all that it points to. After a failure it is NULL.
 *            Pass NULL for a reply that you do not want. Its strings are never NULL.
 * Threads    A client or a graph is for one thread at a time. Different clients share nothing,
 *            and any number of threads may read a reply. Do not use a client across fork().
 * Growth     Zero a struct that has a `struct_size`, and set that to its size; NULL means all
 *            defaults. Those structs, the replies and the enums may gain members. The structs
 *            marked "fixed" never change.
 */
#ifndef INFERD_CLIENT_H
#define INFERD_CLIENT_H

#include <inferd/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum inferd_backend {
    INFERD_BACKEND_DEFAULT = 0,
    INFERD_BACKEND_TUNED = 1,    /* vector kernels */
    INFERD_BACKEND_REFERENCE = 2 /* plain loops that define every result */
};

/* What is stored in fewer bits. Callers always send and get the model's own types. */
enum inferd_precision {
    INFERD_PRECISION_DEFAULT = 0,      /* only what the model came with */
    INFERD_PRECISION_FP16_WEIGHTS = 1, /* the weights of convolutions and matrix products */
    INFERD_PRECISION_BF16_WEIGHTS = 2,
    INFERD_PRECISION_BF16 = 3, /* those weights, and those layers' inputs */
    INFERD_PRECISION_FP16 = 4, /* all float weights, and all tensors between layers */
    INFERD_PRECISION_INT8 = 5, /* the weights and inputs of convolutions and matrix products */
    INFERD_PRECISION_AUTO = 6  /* the fastest mixture of fp32, bf16 and int8 within a tolerance */
};

/* These return static text: "0.1.0", "NOT_FOUND", "fp32", "tuned", "fp16-weights". */
const char *inferd_version(void);
const char *inferd_status_name(enum inferd_status status);
const char *inferd_type_name(enum inferd_type type);
const char *inferd_backend_name(enum inferd_backend backend);
const char *inferd_precision_name(enum inferd_precision precision);

/* The bytes, or the bits, in one element. Both are 0 for strings, containers and types that this
 * library does not know, and the size is 0 for a type of under 8 bits. */
size_t inferd_type_size(enum inferd_type type);
size_t inferd_type_bits(enum inferd_type type);

/* Releases a reply. NULL is allowed. */
void inferd_free(void *reply);

/* ---- Tensors ---- */

enum { INFERD_RANK_UNKNOWN = -1, INFERD_DIM_FREE = -1 };

/* real = scale * (stored - zero_point). Fixed. */
struct inferd_quantization {
    size_t count; /* 1, or the size of dimension `axis` */
    const float *scales;
    const int32_t *zero_points; /* you may pass NULL for zeros; never NULL in a reply */
    int32_t axis;
};

/* A tensor or, with no data, the description of one. Fixed. */
struct inferd_tensor {
    const char *name;
    enum inferd_type type;
    int32_t rank;         /* 0 is a scalar; a description may have INFERD_RANK_UNKNOWN */
    const int64_t *shape; /* a description may hold INFERD_DIM_FREE */
    const void *data;     /* row-major; in a reply, aligned for its type */
    size_t size;          /* of data, in bytes */
    const struct inferd_quantization *quantization; /* or NULL */
    const char *const *dim_names; /* NULL, or for each dimension a label such as "batch", or "" */
};

/* An element of an INFERD_BYTES tensor. It has no terminator, and may hold NUL. Fixed. */
struct inferd_string {
    const char *data;
    size_t size;
};

/* Returns the size of a tensor's data for these strings, and writes that data if it fits in
 * `capacity`. `data` may be NULL. Returns SIZE_MAX if the strings are too long for any request. */
size_t inferd_strings_pack(const struct inferd_string *strings, size_t count, void *data,
                           size_t capacity);

/* Points `string` at the next element of an INFERD_BYTES tensor, or returns false after the last.
 * `offset` starts at 0, and is moved on. */
bool inferd_strings_next(const struct inferd_tensor *tensor, size_t *offset,
                         struct inferd_string *string);

/* ---- Connecting ---- */

struct inferd_client;

struct inferd_connect_options {
    size_t struct_size;
    int64_t timeout_ms;  /* for each attempt to connect, name lookup apart; 0 means 10 s */
    bool lazy;           /* do not connect until the first call */
    bool wait_for_ready; /* a call outlasts failed attempts to connect, up to its own timeout */
    bool tls;            /* implied by any of the next four */
    const char *tls_ca;  /* a PEM file of the authorities to trust; NULL means the system's */
    const char *tls_cert, *tls_key; /* PEM files, for a daemon that asks who you are */
    const char *tls_server_name; /* that its certificate must have; NULL means the address's host */
    const char *token;           /* sent with each call as a bearer token */
};

/* `address` is "HOST:PORT", "[IPV6]:PORT" or "unix:PATH". Sets *client even on failure, so that
 * the message can be read: always close it. It is NULL only if memory ran out.
 *
 * A client with no connection makes one for its next call, pausing up to 2 s between attempts. It
 * repeats a call that the daemon refused unread, as it does when it drains, and no other. */
enum inferd_status inferd_connect(const char *address, const struct inferd_connect_options *options,
                                  struct inferd_client **client);

/* Calls in flight get their callbacks first, as cancelled if need be. NULL is allowed. */
void inferd_close(struct inferd_client *client);

/* Why the last call failed, or "". Valid until the next call on this client, which may be NULL.
 * It can quote names from a model file: escape it for a terminal. */
const char *inferd_error_message(const struct inferd_client *client);

/* ---- Models ---- */

/* The inputs of one request. Fixed. */
struct inferd_sample {
    const struct inferd_tensor *inputs;
    size_t input_count;
};

struct inferd_model {
    const char *name;
    const char *version;
    const char *format; /* "onnx", "tflite" or "native" */
    const struct inferd_tensor *inputs;
    size_t input_count;
    const struct inferd_tensor *outputs;
    size_t output_count;
    const char *const *warnings; /* what was odd, but did not stop the load */
    size_t warning_count;
    enum inferd_backend backend;
    bool persistent; /* false if it lasts only until the daemon stops */
    bool debug;      /* this and the rest are as in inferd_optimize_options */
    enum inferd_precision precision;
    const char *const *keep_fp32;
    size_t keep_fp32_count;
    const char *source;           /* "repository", "upload" or "copy" */
    const char *copy_of;          /* the model that a copy was made from, or "" */
    const char *hides;            /* in words, what it keeps a repository from serving; or "" */
    bool batched;                 /* waiting requests are joined into one run */
    const char *unbatched_reason; /* in words, or "" */
    const char *const *keep_bf16; /* the layers that INFERD_PRECISION_AUTO put in bf16 */
    size_t keep_bf16_count;
    const char *signature;         /* of a TFLite file: the one that is described here; or "" */
    const char *const *signatures; /* all that a request may name */
    size_t signature_count;
    /* For each input and output, the name that the signature gives it, or "". It answers to both.
     */
    const char *const *input_aliases, *const *output_aliases;
};

struct inferd_model_list {
    const struct inferd_model *const *models; /* by name, then by version */
    size_t count;
};

struct inferd_call_options {
    size_t struct_size;
    int64_t timeout_ms;    /* here and below: for the whole call; 0 means no limit */
    const char *version;   /* NULL means the highest; to inferd_unload(), all of them */
    const char *signature; /* of a TFLite file, to describe; NULL means its default */
};

enum inferd_status inferd_describe(struct inferd_client *client, const char *name,
                                   const struct inferd_call_options *options,
                                   struct inferd_model **model);
enum inferd_status inferd_list(struct inferd_client *client,
                               const struct inferd_call_options *options,
                               struct inferd_model_list **list);
enum inferd_status inferd_unload(struct inferd_client *client, const char *name,
                                 const struct inferd_call_options *options);

/* ---- Loading ---- */

/* A file of weights that an ONNX model refers to. Fixed. */
struct inferd_external_file {
    const char *location; /* the relative path that the model gives it */
    const char *path;     /* the file to read, or NULL to send `data` */
    const void *data;
    size_t size;
};

struct inferd_load_options {
    size_t struct_size;
    int64_t timeout_ms; /* does not cut short a read from a pipe that stalls */
    const struct inferd_external_file *external_files;
    size_t external_file_count;
    /* Called on your thread after each chunk; it must not use the client. `total` is 0 for a pipe.
     * Return false to cancel the load. */
    bool (*progress)(void *context, uint64_t sent, uint64_t total);
    void *progress_context;
};

/* These upload a model and serve it at once. It replaces any model of the same name, which stays
 * if the load fails. A file is streamed, and never held in memory whole. */
enum inferd_status inferd_load_file(struct inferd_client *client, const char *name,
                                    const char *path, const struct inferd_load_options *options,
                                    struct inferd_model **model);
enum inferd_status inferd_load_memory(struct inferd_client *client, const char *name,
                                      const void *data, size_t size,
                                      const struct inferd_load_options *options,
                                      struct inferd_model **model);

/* ---- Running ---- */

/* Your memory for one output. Fixed. */
struct inferd_buffer {
    void *data; /* NULL leaves this output to the library */
    size_t capacity;
};

struct inferd_execute_options {
    size_t struct_size;
    int64_t timeout_ms;
    const char *version;
    const char *const *outputs; /* those to return, in this order; none means all */
    size_t output_count;
    /* Output i is written to buffer i as it arrives, and the result points there. A call that
     * fails may have written to them. */
    const struct inferd_buffer *buffers;
    size_t buffer_count;
    /* 1 is the most urgent, and 0 the model's default. Unless its config says otherwise there are
     * three levels, and the default is 2. */
    uint32_t priority;
    bool profile;  /* time every workload of this request */
    bool tap_data; /* return the elements of the tapped tensors too; with no `taps`, of all */
    /* Shell globs for the names of layers or tensors to report. Each must match something. */
    const char *const *taps;
    size_t tap_count;
    const char *signature; /* of a TFLite file, to run; NULL means its default */
};

struct inferd_tap; /* these two are in debug.h */
struct inferd_profile;

struct inferd_result {
    const struct inferd_tensor *outputs;
    size_t output_count;
    const char *version; /* that ran */
    uint64_t queue_ns;   /* spent waiting for a worker */
    uint64_t run_ns;
    const struct inferd_tap *const *taps; /* by id */
    size_t tap_count;
    const struct inferd_profile *profile; /* or NULL */
};

/* Takes every input of the model, in the model's own type. A lone input needs no name. */
enum inferd_status inferd_execute(struct inferd_client *client, const char *name,
                                  const struct inferd_tensor *inputs, size_t input_count,
                                  const struct inferd_execute_options *options,
                                  struct inferd_result **result);

/* ---- Running without waiting ---- */

/* `result` is yours, or NULL after a failure; `message` lasts until you return. A callback may use
 * the client in any way, except that inferd_process() does nothing there. */
typedef void inferd_callback(void *context, enum inferd_status status, const char *message,
                             struct inferd_result *result);

/* Starts a call; any number share the connection. If this returns INFERD_OK, `callback` runs
 * exactly once, inside inferd_process() or inferd_close(); otherwise never. Until it runs, the
 * inputs' data and the buffers' data stay borrowed. All else is copied. `id` may be NULL. */
enum inferd_status inferd_execute_async(struct inferd_client *client, const char *name,
                                        const struct inferd_tensor *inputs, size_t input_count,
                                        const struct inferd_execute_options *options,
                                        inferd_callback *callback, void *context, uint64_t *id);

/* Ends a call with INFERD_CANCELLED, and tells the daemon to drop it. Its callback is still to
 * come. False if the call had ended already. */
bool inferd_cancel(struct inferd_client *client, uint64_t id);

/* Sends, receives and runs callbacks. Waits until one has run, a signal comes or `timeout_ms` has
 * passed: 0 does not wait, and -1 has no limit. Returns how many callbacks are still to come, and
 * does not wait if there are none. */
size_t inferd_process(struct inferd_client *client, int timeout_ms);

/* For your own event loop: a descriptor that is readable while inferd_process(client, 0) has work
 * to do, deadlines included. Watch it level-triggered, and neither read nor close it. It stays the
 * same until inferd_close(). Returns -1 on failure. */
int inferd_fd(struct inferd_client *client);

#ifdef __cplusplus
}
#endif

#endif
