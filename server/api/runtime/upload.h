/* inferd.v1.Runtime.Load. The loop reads the messages, a background thread writes their chunks to
 * disk, and the loader loads the model from there. */
#pragma once

#include "api/rpc/rpc.h"
#include "api/runtime/uploaded_files.h"

struct upload {
    struct rpc rpc;
    char *name; /* NULL until the first message */
    uint64_t announced_size, received_size;
    bool native;
    struct uploaded_files files;
};

bool upload_receive(struct call *call, struct message *message, struct error *err);
void upload_store(struct call *call);
answer_fn upload_answer;
void upload_release(struct call *call);

/* Checks the total size of a model's files, from any protocol, against limits.upload_bytes. */
bool upload_check_size(uint64_t size, struct error *err);

/* The members of a struct method. */
#define UPLOAD                                                                                     \
    .access = ACCESS_ADMIN, .receive = upload_receive, .store = upload_store,                      \
    .release = upload_release, RPC_WITH(struct upload, upload_answer, .place = on_loader)
