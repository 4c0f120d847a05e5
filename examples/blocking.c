/* Uploads the digit classifier, and runs it once.
 *
 *   cc blocking.c $(pkg-config --cflags --libs inferd)
 *   ./a.out 127.0.0.1:8001 digits/digits.onnx
 */
#include <inferd/client.h>
#include <stdio.h>
#include <stdlib.h>

#include "seven.h"

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s ADDRESS MODEL_FILE\n", argv[0]);
        return 2;
    }
    float pixels[PIXELS];
    for (size_t i = 0; i < PIXELS; i++)
        pixels[i] = pixel_of_seven(i);
    struct inferd_tensor image = {"image", INFERD_FP32, 4, image_shape, pixels, sizeof pixels};

    struct inferd_connect_options connect = {.struct_size = sizeof connect,
                                             .token = getenv("INFERD_TOKEN")};
    struct inferd_execute_options execute = {.struct_size = sizeof execute, .timeout_ms = 60000};
    struct inferd_client *client = NULL;
    struct inferd_result *result = NULL;
    bool failed = inferd_connect(argv[1], &connect, &client) ||
                  inferd_load_file(client, "digits", argv[2], NULL, NULL) ||
                  inferd_execute(client, "digits", &image, 1, &execute, &result);
    if (failed)
        fprintf(stderr, "%s\n", inferd_error_message(client));
    else
        printf("It is a %d.\n", best_class(result->outputs[0].data));
    inferd_free(result);
    inferd_close(client);
    return failed;
}
