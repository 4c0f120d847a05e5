/* Builds a graph with libinferd, runs it in fp16, looks inside it and checks what it finds.
 *
 *     weights (int8) -> Dequantize -> filters
 *                                        |
 *     image (fp32, NHWC) ----------> depthwise Conv -> features -> Relu -> result
 *
 * The weights are an input, so each request brings its own.
 *
 *     cc depthwise.c $(pkg-config --cflags --libs inferd) -lm -o depthwise
 *     ./depthwise [ADDRESS]
 */
#include <inferd/debug.h>
#include <inferd/graph.h>
#include <inferd/optimize.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MODEL "depthwise-example"
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { HEIGHT = 5, WIDTH = 6, CHANNELS = 4, KERNEL = 3, PAD = 1 };

static float image[HEIGHT][WIDTH][CHANNELS];
static int8_t weights[CHANNELS][KERNEL][KERNEL];
static const float scales[CHANNELS] = {0.01F, 0.02F, 0.003F, 0.05F};

static const int64_t image_shape[] = {1, HEIGHT, WIDTH, CHANNELS};
static const int64_t weights_shape[] = {CHANNELS, 1, KERNEL, KERNEL};
static const struct inferd_quantization per_channel = {
    .count = CHANNELS, .scales = scales, .axis = 0};

/* They serve as the graph's descriptions of its inputs, and as the request's inputs. */
static const struct inferd_tensor inputs[] = {
    {"image", INFERD_FP32, 4, image_shape, image, sizeof image},
    {"weights", INFERD_INT8, 4, weights_shape, weights, sizeof weights, &per_channel},
};

static void make_up_inputs(void)
{
    for (int c = 0; c < CHANNELS; c++) {
        for (int i = 0; i < HEIGHT * WIDTH; i++)
            image[i / WIDTH][i % WIDTH][c] = sinf((float)(i * CHANNELS + c));
        for (int i = 0; i < KERNEL * KERNEL; i++)
            weights[c][i / KERNEL][i % KERNEL] = (int8_t)((c * 91 + i * 37) % 255 - 127);
    }
}

/* Completes a layer that has one output. */
static void add_layer(struct inferd_graph *graph, struct inferd_layer layer, const char *output)
{
    layer.struct_size = sizeof layer;
    layer.outputs = &(struct inferd_tensor){.name = output};
    layer.output_count = 1;
    inferd_graph_add_layer(graph, &layer);
}

static enum inferd_status load(struct inferd_client *client)
{
    const struct inferd_attribute attributes[] = {
        {"group", INFERD_ATTRIBUTE_INT, {.integer = CHANNELS}},
        {"pads", INFERD_ATTRIBUTE_INTS, {.ints = (const int64_t[]){PAD, PAD, PAD, PAD}}, 4},
        {"channels_last", INFERD_ATTRIBUTE_INT, {.integer = 1}},
    };
    struct inferd_layer dequantize = {
        .name = "dequantize",
        .op = "Dequantize",
        .inputs = (const char *[]){"weights"},
        .input_count = 1,
    };
    struct inferd_layer convolve = {
        .name = "convolve",
        .op = "Conv",
        .inputs = (const char *[]){"image", "filters"},
        .input_count = 2,
        .attributes = attributes,
        .attribute_count = COUNT_OF(attributes),
    };
    struct inferd_layer rectify = {
        .name = "rectify",
        .op = "Relu",
        .inputs = (const char *[]){"features"},
        .input_count = 1,
    };

    /* The graph remembers a failure until it is loaded, so these need no checks. */
    struct inferd_graph *graph = inferd_graph_new();
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inferd_graph_add_input(graph, &inputs[i]);
    add_layer(graph, dequantize, "filters");
    add_layer(graph, convolve, "features");
    add_layer(graph, rectify, "result");
    inferd_graph_add_output(graph, "result");
    enum inferd_status status = inferd_load_graph(client, MODEL, graph, NULL, NULL);
    inferd_graph_free(graph);
    return status;
}

static enum inferd_status optimize(struct inferd_client *client)
{
    struct inferd_optimize_options options = {sizeof options, .precision = INFERD_PRECISION_FP16};
    return inferd_optimize(client, MODEL, &options, NULL);
}

static enum inferd_status run(struct inferd_client *client, struct inferd_result **result)
{
    struct inferd_execute_options options = {
        .struct_size = sizeof options,
        .tap_data = true,
        .taps = (const char *[]){"dequantize", "conv*"},
        .tap_count = 2,
    };
    return inferd_execute(client, MODEL, inputs, COUNT_OF(inputs), &options, result);
}

/* For a finite value. */
static double from_fp16(uint16_t bits)
{
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    double magnitude = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

/* One element of the convolution, and how far fp16 may move it. */
static double expected_feature(int y, int x, int c, double *allowance)
{
    double sum = 0;
    double magnitude = 0;
    for (int i = 0; i < KERNEL * KERNEL; i++) {
        int row = y + i / KERNEL - PAD;
        int column = x + i % KERNEL - PAD;
        if (row < 0 || row >= HEIGHT || column < 0 || column >= WIDTH)
            continue;
        int8_t weight = weights[c][i / KERNEL][i % KERNEL];
        double product = (double)image[row][column][c] * weight * scales[c];
        sum += product;
        magnitude += fabs(product);
    }
    /* The pixel, the weight and the sum are each rounded once, by at most 2^-11 of their size. */
    *allowance = 3 * ldexp(magnitude, -11);
    return sum;
}

static int count_wrong(const uint16_t *features, const float *rectified)
{
    int wrong = 0;
    for (int i = 0; i < HEIGHT * WIDTH * CHANNELS; i++) {
        double allowance = 0;
        double expected =
            expected_feature(i / CHANNELS / WIDTH, i / CHANNELS % WIDTH, i % CHANNELS, &allowance);
        double feature = from_fp16(features[i]);
        wrong += fabs(feature - expected) > allowance || rectified[i] != fmax(feature, 0);
    }
    return wrong;
}

static bool check(const struct inferd_result *result)
{
    const struct inferd_tensor *features = NULL;
    for (size_t i = 0; i < result->tap_count; i++) {
        const struct inferd_tap *tap = result->taps[i];
        printf("%s makes %s: %s, from %.2f to %.2f\n", tap->layer, tap->tensor.name,
               inferd_type_name(tap->tensor.type), tap->summary.min, tap->summary.max);
        if (strcmp(tap->tensor.name, "features") == 0)
            features = &tap->tensor;
    }

    /* A tap has the type that the plan stores. An output always has the model's own. */
    const struct inferd_tensor *output = &result->outputs[0];
    if (!features || features->type != INFERD_FP16 || features->size != sizeof image / 2 ||
        output->type != INFERD_FP32 || output->size != sizeof image) {
        puts("A tensor has the wrong type or size");
        return false;
    }
    int wrong = count_wrong(features->data, output->data);
    printf("%d of %d values are wrong\n", wrong, HEIGHT * WIDTH * CHANNELS);
    return wrong == 0;
}

int main(int argc, char **argv)
{
    make_up_inputs();
    struct inferd_client *client = NULL;
    struct inferd_result *result = NULL;
    bool failed = inferd_connect(argc > 1 ? argv[1] : "127.0.0.1:8001", NULL, &client) ||
                  load(client) || optimize(client) || run(client, &result) ||
                  inferd_unload(client, MODEL, NULL);
    if (failed)
        fprintf(stderr, "%s\n", inferd_error_message(client));
    else
        failed = !check(result);
    inferd_free(result);
    inferd_close(client);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
