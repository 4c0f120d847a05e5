/* Calls that nobody waits for, and the caller's event loop. */
#pragma once

#include "lib/client.h"

struct async_call {
    struct call call;
    inferd_callback *callback;
    void *context;
    struct inferd_buffer buffers[];
};

/* Copies the list of buffers. NULL if memory ran out. */
struct async_call *async_call_new(struct inferd_client *client, struct buffers buffers);
void async_call_free(struct async_call *call);

/* Counts a call that has just been queued, and sends it. */
void callbacks_expect(struct inferd_client *client);

/* Runs those of the calls that are done now, but not of any that finish meanwhile. */
void callbacks_run(struct inferd_client *client);
