/* A depthwise layer by quads, in patches whose lines stay in the first-level cache. */
#include "ops/quant/integer.h"
#include "ops/tuned/integer/products.h"

enum {
    LINES_BYTES = 24 << 10,
    SLIDING_PIXELS = 256,
    LINE_ROWS = 4, /* and so the bytes that a line has for one channel of a pixel */
    /* These bound the scratch that the kernel needs. */
    MOST_KERNEL_ROWS = 32,
    MOST_REACH = 128, /* of a window's columns */
    MOST_STRIDE = 4,
};

bool line_products_fit(const struct integer_layer *layer, const struct node *n)
{
    const struct window_axis *y = &layer->image.y;
    const struct window_axis *x = &layer->image.x;
    return layer->kernels->quad_depthwise && layer->multiplier == 1 &&
           layer->ending == ENDING_BYTES && dtype_size(n->in[INTEGER_INPUT]->type) == 1 &&
           has_symmetric_weights(n) && y->kernel <= MOST_KERNEL_ROWS &&
           axis_reach(x, 1) <= MOST_REACH && MAX(y->stride, x->stride) <= MOST_STRIDE &&
           (y->dilation == 1 || y->stride == 1);
}

/* `job` lacks its channels. */
static void run_channels(const struct layer_call *call, struct quad_depthwise_job job,
                         size_t first_pixel, struct range channels)
{
    const struct integer_layer *layer = call->layer;
    const struct panel_layout *layout = &layer->panels.layout;
    const uint8_t *image = job.input;
    struct requantize_job to_bytes = layer->epilogue;
    job.to_bytes = &to_bytes;
    size_t panel = channels.first / layout->width;
    for (size_t first = channels.first; first < channels.end; first += job.count) {
        job.input = image + first;
        job.count = MIN(layer->line_channels, channels.end - first);
        job.weights = call->weights + panel * layout_panel_size(layout);
        job.parameters = &call->columns[panel];
        to_bytes.output = call->output + first_pixel * job.channels + first;
        layer->line_kernel(&job);
        poll_products(job.rows * job.columns * job.count * layout->taps * LINE_ROWS);
        panel += divide_up(job.count, layout->width);
    }
}

/* `rows` are those of the output, in one image. With a dilation, rows that are so far apart go
 * together, since they read the same inputs. */
static void run_rows(const struct layer_call *call, struct quad_depthwise_job job, size_t image,
                     struct range rows, struct range channels)
{
    const struct integer_layer *layer = call->layer;
    const struct window_axis *y = &layer->image.y;
    const struct window_axis *x = &layer->image.x;
    const size_t gap = y->dilation;
    job.input = (const uint8_t *)call->input->data + image * image_size(&layer->image);
    for (size_t start = rows.first; start < MIN(rows.end, rows.first + gap); start++) {
        for (size_t row = start; row < rows.end; row += job.rows * gap) {
            job.rows = MIN(layer->line_rows, divide_up(rows.end - row, gap));
            job.top = (ptrdiff_t)row * y->stride - y->pad_before;
            for (size_t column = 0; column < (size_t)x->output; column += job.columns) {
                job.columns = MIN(layer->line_columns, x->output - column);
                job.left = (ptrdiff_t)column * x->stride - x->pad_before;
                run_channels(call, job, (image * y->output + row) * x->output + column, channels);
            }
        }
    }
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct layer_call *call = context;
    const struct integer_layer *layer = call->layer;
    const struct image *image = &layer->image;
    const size_t height = image->y.output;
    const struct quad_depthwise_job job = {
        .input_end = (const uint8_t *)call->input->data + tensor_bytes(call->input),
        .height = image->y.input,
        .width = image->x.input,
        .channels = image->channels,
        .lines = &layer->lines,
        .zero_point = (uint8_t)call->zero_point,
        .is_signed = call->input->type == DT_I8,
        .output_row_step = image->y.dilation * image->x.output * image->channels,
        .scratch = scratch,
    };
    const struct range channels = range_part_in_units(
        image->channels, layer->line_channels, layer->panel_tiles, tile % layer->panel_tiles);
    const struct range mine =
        range_part(image->batch * height, layer->pixel_tiles, tile / layer->panel_tiles);
    for (size_t first = mine.first; first < mine.end;) {
        const size_t top = first % height;
        const size_t count = MIN(mine.end - first, height - top);
        run_rows(call, job, first / height, (struct range){top, top + count}, channels);
        first += count;
    }
}

void line_products_plan(struct integer_layer *layer)
{
    const struct window_axis *y = &layer->image.y;
    const struct window_axis *x = &layer->image.x;
    const size_t pitch =
        y->kernel > LINE_ROWS ? LINE_ROWS : ((LINE_ROWS - y->kernel) / y->stride + 1) * y->stride;
    const struct line_layout *lines = &layer->lines;
    layer->lines = (struct line_layout){y->kernel,   x->kernel,   y->stride, x->stride,
                                        y->dilation, x->dilation, pitch};
    layer->panels.layout.runs = x->kernel;
    layer->tile = run_tile;
    layer->pixel_tiles = MIN(layer->pixel_tiles, layer->image.batch * y->output);

    const size_t vector = layer->kernels->panel_width / 2 * sizeof(float);
    const size_t channels = layer->image.channels;
    if (y->kernel == 3 && x->kernel == 3 && x->dilation == 1 && x->stride <= 2 &&
        channels > vector / 2 && layer->epilogue.is_small) {
        layer->line_kernel = layer->kernels->quad_sliding;
        layer->line_channels = vector;
        layer->line_columns = MIN((size_t)x->output, SLIDING_PIXELS);
        layer->line_rows = SLIDING_PIXELS / layer->line_columns;
        return;
    }

    /* Channels go a vector at a time, unless that would leave much of the last one empty. */
    layer->line_kernel = layer->kernels->quad_depthwise;
    const bool takes_all = channels < vector || (channels < 3 * vector && channels % 16 == 0);
    layer->line_channels = takes_all ? channels : vector;

    /* A patch is narrowed until it has room for a few rows, and then takes as many as fit. */
    const size_t most_pixels = LINES_BYTES / LINE_ROWS / layer->line_channels;
    const size_t least_lines = lines_for(lines, MIN((size_t)y->output, 4));
    size_t columns = MIN((size_t)x->output, most_pixels);
    while (columns > 16 && least_lines * line_columns(lines, columns) > most_pixels)
        columns = round_up(divide_up(columns, 2), 4);
    size_t rows = MIN((size_t)y->output, 4);
    while (rows < (size_t)y->output &&
           lines_for(lines, rows + 4) * line_columns(lines, columns) <= most_pixels)
        rows += 4;
    layer->line_columns = columns;
    layer->line_rows = rows;
}
