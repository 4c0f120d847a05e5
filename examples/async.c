/* Sends 64 requests at once from a poll() loop, to the "digits" model that blocking.c loads. Each
 * has one pixel of the picture flipped, and its scores go straight into its own array.
 *
 *   cc async.c $(pkg-config --cflags --libs inferd)
 *   ./a.out 127.0.0.1:8001
 */
#include <inferd/client.h>
#include <poll.h>
#include <stdio.h>

#include "seven.h"

/* The library borrows both arrays until the callback. */
struct job {
    float pixels[PIXELS];
    float scores[CLASSES];
};

static int waiting, sevens, failures;

static void on_answer(void *context, enum inferd_status status, const char *message,
                      struct inferd_result *result)
{
    const struct job *job = context;
    if (status == INFERD_OK)
        sevens += best_class(job->scores) == 7;
    else if (failures++ == 0)
        fprintf(stderr, "%s\n", message);
    inferd_free(result);
    waiting--;
}

static enum inferd_status start(struct inferd_client *client, struct job *job, size_t flipped)
{
    for (size_t i = 0; i < PIXELS; i++)
        job->pixels[i] = i == flipped ? 1 - pixel_of_seven(i) : pixel_of_seven(i);
    struct inferd_tensor image = {"image",     INFERD_FP32, 4,
                                  image_shape, job->pixels, sizeof job->pixels};
    struct inferd_execute_options options = {
        .struct_size = sizeof options,
        .timeout_ms = 60000,
        .buffers = &(struct inferd_buffer){job->scores, sizeof job->scores},
        .buffer_count = 1,
    };
    enum inferd_status status =
        inferd_execute_async(client, "digits", &image, 1, &options, on_answer, job, NULL);
    waiting += status == INFERD_OK;
    return status;
}

int main(int argc, char **argv)
{
    static struct job jobs[PIXELS];
    struct inferd_connect_options options = {.struct_size = sizeof options, .lazy = true};
    struct inferd_client *client = NULL;
    bool failed = inferd_connect(argc > 1 ? argv[1] : "127.0.0.1:8001", &options, &client) ||
                  inferd_fd(client) < 0;
    for (size_t i = 0; !failed && i < PIXELS; i++)
        failed = start(client, &jobs[i], i);
    if (failed)
        fprintf(stderr, "%s\n", inferd_error_message(client));

    /* Your program's other descriptors would be in this array too. */
    struct pollfd watches[] = {{.fd = inferd_fd(client), .events = POLLIN}};
    while (!failed && waiting > 0)
        if (poll(watches, 1, -1) > 0 && watches[0].revents)
            inferd_process(client, 0);

    inferd_close(client);
    printf("%d of %d are still a 7.\n", sevens, PIXELS);
    return failed || failures > 0;
}
