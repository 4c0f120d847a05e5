/* The test plays an HTTP/2 server on a loopback socket. Whenever it waits it gives `client` its
 * turns, through inferd_fd() alone, so a wake-up that the library misses hangs the test. */
#pragma once

#include <inferd/client.h>

enum { FRAME_DATA, FRAME_HEADERS, FRAME_RESET = 3, FRAME_SETTINGS, FRAME_GOAWAY = 7 };
enum { REFUSED_STREAM = 7, CANCEL = 8 };

extern char address[32];
extern struct inferd_client *client;

/* Takes a port, on which connections are refused until mock_listen(). */
void mock_bind(void);
void mock_listen(void);

int mock_accept_silently(void);

/* Accepts a connection and opens its windows wide. */
int mock_accept(uint32_t max_streams);

/* Until `fd` is readable; or with -1, for one turn. */
void mock_wait(int fd);

struct frame {
    uint8_t type, flags;
    uint32_t stream;
    size_t size;
    uint8_t head[64]; /* the start of the payload */
};

/* Skips frames of other types. */
struct frame mock_read(int peer, uint8_t type);

/* Reads a request to its end. The result has the first frame's head, and the size of all. */
struct frame mock_read_request(int peer);

void mock_answer(int peer, uint32_t stream, const void *message, size_t size);
void mock_reset(int peer, uint32_t stream, uint32_t code);
void mock_go_away(int peer, uint32_t last_stream);
