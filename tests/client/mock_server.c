#include "mock_server.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "expect.h"

enum { PATIENCE_MS = 60000, PREFACE_SIZE = 24, END_STREAM = 1, END_HEADERS = 4, WINDOW_UPDATE = 8 };

char address[32];
struct inferd_client *client;
static int listener;

void mock_bind(void)
{
    struct sockaddr_in self = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(bind(listener, (struct sockaddr *)&self, sizeof self) == 0);
    ck_assert(getsockname(listener, (struct sockaddr *)&self, &(socklen_t){sizeof self}) == 0);
    snprintf(address, sizeof address, "127.0.0.1:%d", ntohs(self.sin_port));
}

void mock_listen(void)
{
    ck_assert(listen(listener, 8) == 0);
}

void mock_wait(int fd)
{
    struct pollfd watches[] = {{fd, POLLIN}, {inferd_fd(client), POLLIN}};
    do {
        ck_assert_int_gt(poll(watches, 2, PATIENCE_MS), 0);
        if (watches[1].revents && !watches[0].revents)
            inferd_process(client, 0);
    } while (fd >= 0 && !watches[0].revents);
}

/* Keeps as many bytes as `kept` has room for. */
static void read_bytes(int peer, size_t size, uint8_t *kept, size_t room)
{
    static uint8_t sink[1 << 16];
    for (size_t done = 0; done < size;) {
        mock_wait(peer);
        size_t most = done < room ? room - done : sizeof sink;
        ssize_t got =
            read(peer, done < room ? kept + done : sink, most < size - done ? most : size - done);
        ck_assert_int_gt(got, 0);
        done += (size_t)got;
    }
}

static void send_frame(int peer, uint8_t type, uint8_t flags, uint32_t stream, const void *payload,
                       size_t size)
{
    uint8_t frame[256] = {0, 0, (uint8_t)size, type, flags};
    memcpy(frame + 5, &(uint32_t){htonl(stream)}, 4);
    memcpy(frame + 9, payload, size);
    ck_assert_int_eq(send(peer, frame, 9 + size, MSG_NOSIGNAL), 9 + size);
}

int mock_accept_silently(void)
{
    mock_wait(listener);
    return accept(listener, NULL, NULL);
}

int mock_accept(uint32_t max_streams)
{
    int peer = mock_accept_silently();
    read_bytes(peer, PREFACE_SIZE, NULL, 0);
    uint8_t settings[] = {0, 4, 0x7F, 0, 0, 0, 0, 3, 0, 0, 0, (uint8_t)max_streams};
    send_frame(peer, FRAME_SETTINGS, 0, 0, settings, sizeof settings);
    send_frame(peer, WINDOW_UPDATE, 0, 0, "\x7F\0\0\0", 4);
    return peer;
}

struct frame mock_read(int peer, uint8_t type)
{
    for (;;) {
        uint8_t h[9];
        read_bytes(peer, sizeof h, h, sizeof h);
        struct frame frame = {h[3], h[4], (uint32_t)(h[7] << 8 | h[8]),
                              (size_t)(h[0] << 16 | h[1] << 8 | h[2])};
        read_bytes(peer, frame.size, frame.head, sizeof frame.head);
        if (frame.type == type)
            return frame;
    }
}

struct frame mock_read_request(int peer)
{
    struct frame request = mock_read(peer, FRAME_DATA);
    for (struct frame last = request; !(last.flags & END_STREAM); request.size += last.size)
        last = mock_read(peer, FRAME_DATA);
    return request;
}

void mock_answer(int peer, uint32_t stream, const void *message, size_t size)
{
    static const char headers[] = "\x88\0\14content-type\20application/grpc";
    static const char trailers[] = "\0\13grpc-status\0010";
    uint8_t framed[128] = {[4] = (uint8_t)size};
    memcpy(framed + 5, message, size);
    send_frame(peer, FRAME_HEADERS, END_HEADERS, stream, headers, sizeof headers - 1);
    send_frame(peer, FRAME_DATA, 0, stream, framed, 5 + size);
    send_frame(peer, FRAME_HEADERS, END_HEADERS | END_STREAM, stream, trailers,
               sizeof trailers - 1);
}

void mock_reset(int peer, uint32_t stream, uint32_t code)
{
    send_frame(peer, FRAME_RESET, 0, stream, &(uint32_t){htonl(code)}, 4);
}

void mock_go_away(int peer, uint32_t last_stream)
{
    send_frame(peer, FRAME_GOAWAY, 0, 0, (uint32_t[]){htonl(last_stream), 0}, 8);
}
