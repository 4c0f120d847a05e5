/* A message as it is received. */
#pragma once

#include "lib/failure.h"

enum { MESSAGE_PREFIX_SIZE = 5, MAX_MESSAGE_SIZE = INT32_MAX };

/* Where the outputs of an ExecuteResponse are wanted. */
struct buffers {
    const struct inferd_buffer *items;
    size_t count;
};

/* Its end is aligned for any element: a tensor's data comes last in its message, so the last output
 * of a reply can be used where it lies. The data of an output that has a buffer goes there instead,
 * and leaves a gap in the message that is never touched. */
struct message {
    void *allocation;
    uint8_t *data;
    size_t size, filled;

    struct buffers buffers;
    size_t scanned;    /* where the next field that has not been looked at starts */
    size_t output_end; /* of the output that is being scanned */
    size_t outputs_seen;
    size_t gap_end;
    uint8_t *gap_next; /* where the next byte before `gap_end` goes */
};

bool message_allocate(struct message *message, size_t size);
void message_free(struct message *message);

/* Takes the next bytes, which must fit. False if an output is larger than its buffer. */
bool message_append(struct message *message, const uint8_t *data, size_t size,
                    struct failure *failure);
