/* inferd.v1.Runtime.Load. The loop only keeps the messages; the loader joins their chunks. */
#pragma once

#include "api/api.h"
#include "api/request.h"
#include "base/map.h"

struct upload {
    struct task task;
    struct folder folder;
    struct call *call;
    struct arena arena;
    const char *name; /* NULL until the first message */
    uint64_t announced_size, received_size;
    uint64_t memory; /* that the messages take */
    bool native;
    struct map files; /* by path; the model's own is "" */
    struct upload_file *newest_file;
};

bool upload_receive(struct call *call, struct message *message, struct error *err);
void upload_handle(struct call *call);
void upload_release(struct call *call);

/* A row of a method table. */
#define UPLOAD_METHOD(method_name)                                                                 \
    {                                                                                              \
        .name = (method_name), .max_message_size = MESSAGE_MAX_BYTES,                              \
        .state_size = sizeof(struct upload), .receive = upload_receive, .handle = upload_handle,   \
        .release = upload_release,                                                                 \
    }
