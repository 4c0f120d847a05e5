/* Runs the "digits" model as firmware would: with no heap, 64 bytes of buffer, and a picture that
 * is never in memory whole. A socket stands in for the device's network stack.
 *
 *   cc tiny.c $(pkg-config --cflags --libs inferd-tiny)
 *   ./a.out 127.0.0.1 8001
 */
#include <arpa/inet.h>
#include <inferd/tiny.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "seven.h"

static bool send_bytes(void *context, const void *data, size_t size)
{
    return send(*(int *)context, data, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static size_t receive_bytes(void *context, void *data, size_t capacity)
{
    ssize_t size = recv(*(int *)context, data, capacity, 0);
    return size > 0 ? (size_t)size : 0;
}

static bool read_sensor(void *context, size_t offset, void *part, size_t size)
{
    (void)context;
    float *pixels = part;
    for (size_t i = 0; i < size / sizeof *pixels; i++)
        pixels[i] = pixel_of_seven(offset / sizeof *pixels + i);
    return true;
}

static int dial(const char *host, const char *port)
{
    struct sockaddr_in peer = {.sin_family = AF_INET,
                               .sin_port = htons((uint16_t)strtol(port, NULL, 10))};
    int fd = inet_pton(AF_INET, host, &peer.sin_addr) == 1 ? socket(AF_INET, SOCK_STREAM, 0) : -1;
    if (fd < 0 || connect(fd, (struct sockaddr *)&peer, sizeof peer) != 0)
        return -1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

int main(int argc, char **argv)
{
    int fd = argc == 3 ? dial(argv[1], argv[2]) : -1;
    if (fd < 0) {
        fprintf(stderr, "usage: %s IPV4_ADDRESS PORT, where a daemon listens\n", argv[0]);
        return 2;
    }
    float buffer[16]; /* of floats, so that read_sensor() gets aligned memory */
    struct inferd_tiny_client client = {
        .send = send_bytes,
        .receive = receive_bytes,
        .context = &fd,
        .buffer = buffer,
        .buffer_size = sizeof buffer,
        .host = argv[1],
        .token = getenv("INFERD_TOKEN"),
    };
    struct inferd_tiny_input image = {
        .type = INFERD_FP32,
        .rank = 4,
        .shape = image_shape,
        .size = PIXELS * sizeof(float),
        .read = read_sensor,
    };
    float scores[CLASSES];
    struct inferd_tiny_output output = {.data = scores, .capacity = sizeof scores};
    struct inferd_tiny_request request = {
        .model = "digits",
        .timeout_ms = 60000,
        .inputs = &image,
        .input_count = 1,
        .outputs = &output,
        .output_count = 1,
    };
    enum inferd_status status = inferd_tiny_execute(&client, &request);
    if (status == INFERD_OK)
        printf("It is a %d.\n", best_class(scores));
    else
        fprintf(stderr, "status %d: %s\n", (int)status, client.message);
    close(fd);
    return status != INFERD_OK;
}
