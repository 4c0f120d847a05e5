#include "ops/nn/float_operands.h"

#include "base/checked.h"

bool require_floats(const struct node *n, int from, int to, struct error *err)
{
    for (int i = from; i < to; i++)
        if (!require_type(n, i, TYPES_FLOAT, err))
            return false;
    return true;
}

bool check_floats(struct node *n, struct error *err)
{
    return require_floats(n, 0, n->input_count, err);
}

bool check_floats_or_integers(struct node *n, struct error *err)
{
    uint32_t types = tensor_is_real(n->in[0]) ? TYPES_FLOAT : TYPE_BIT(n->in[0]->type);
    for (int i = 1; i < n->input_count; i++)
        if (!require_type(n, i, types, err))
            return false;
    return true;
}

int64_t broadcast_source(const struct shape *from, const struct shape *to, int64_t index)
{
    int64_t source = 0;
    int64_t step = 1;
    for (int back = 1; back <= from->rank; back++) {
        int64_t size = to->dims[to->rank - back];
        if (from->dims[from->rank - back] != 1) {
            source += index % size * step;
            step *= size;
        }
        index /= size;
    }
    return source;
}

size_t operands_size(int64_t count)
{
    size_t bytes;
    return checked_mul(count, sizeof(double), &bytes) ? bytes : SIZE_MAX;
}

int64_t input_count(const struct node *n, int input)
{
    const struct tensor *tensor = node_input(n, input);
    return tensor ? tensor_count(tensor) : 0;
}

size_t scratch_for_first(const struct node *n)
{
    return operands_size(input_count(n, 0));
}

size_t scratch_for_inputs(const struct node *n)
{
    int64_t count = 0;
    for (int i = 0; i < n->input_count; i++)
        count += input_count(n, i);
    return operands_size(count);
}

double *operands_take(double **scratch, int64_t count)
{
    double *values = *scratch;
    if (count > 0) /* scratch of no size may be NULL */
        *scratch += count;
    return values;
}

double *operands_decode(double **scratch, const struct tensor *tensor)
{
    return tensor ? operands_decode_swapped(scratch, tensor, 1, 1, false) : NULL;
}

struct float_operand operands_borrow(double **scratch, const struct tensor *tensor)
{
    const bool is_fp32 = tensor->type == DT_F32;
    return (struct float_operand){is_fp32 ? tensor->data : operands_decode(scratch, tensor),
                                  is_fp32};
}

size_t scratch_to_borrow_first(const struct node *n)
{
    return n->in[0]->type == DT_F32 ? 0 : scratch_for_first(n);
}

static void decode_run(const struct tensor *tensor, int64_t start, int64_t count,
                       enum decoding decoding, union number *numbers)
{
    if (decoding != DECODE_CENTRED) {
        numbers_read(tensor, decoding == DECODE_REALS ? DOMAIN_REAL : DOMAIN_SIGNED, start, count,
                     numbers);
        return;
    }
    double *values = (double *)numbers;
    const struct quant *quant = tensor->quant;
    struct tensor stored = *tensor;
    stored.quant = NULL;
    tensor_read(&stored, start, count, values);
    if (!quant_is_per_axis(quant)) {
        FOR_EACH_POLLED (i, count)
            values[i] -= quant->zero_points[0];
        return;
    }
    int64_t inner = shape_span(&tensor->shape, quant->axis + 1, tensor->shape.rank);
    FOR_EACH_POLLED (i, count)
        values[i] -= quant->zero_points[(start + i) / inner % (int64_t)quant->count];
}

double *operands_decode_swapped(double **scratch, const struct tensor *tensor, int64_t rows,
                                int64_t columns, bool centred)
{
    return (double *)operands_decode_as(scratch, tensor, rows, columns,
                                        centred ? DECODE_CENTRED : DECODE_REALS);
}

union number *operands_decode_as(double **scratch, const struct tensor *tensor, int64_t rows,
                                 int64_t columns, enum decoding decoding)
{
    enum { BAND = 8, STRIP = 64 }; /* rows that fill a cache line of the result, and columns */
    int64_t count = tensor_count(tensor);
    union number *values = (union number *)operands_take(scratch, count);
    if (count == 0)
        return values;
    if (rows == 1 || columns == 1) {
        decode_run(tensor, 0, count, decoding, values);
        return values;
    }
    for (int64_t matrix = 0; matrix < count; matrix += rows * columns) {
        for (int64_t left = 0; left < columns; left += STRIP) {
            for (int64_t top = 0; top < rows; top += BAND) {
                union number block[BAND][STRIP];
                const int64_t width = MIN(STRIP, columns - left);
                const int64_t height = MIN(BAND, rows - top);
                for (int64_t y = 0; y < height; y++)
                    decode_run(tensor, matrix + (top + y) * columns + left, width, decoding,
                               block[y]);
                for (int64_t x = 0; x < width; x++)
                    for (int64_t y = 0; y < height; y++)
                        values[matrix + (left + x) * rows + top + y] = block[y][x];
            }
        }
    }
    return values;
}

void operands_encode(const struct tensor *tensor, const double *values)
{
    int64_t count = tensor_count(tensor);
    if (count > 0)
        tensor_write(tensor, 0, count, values);
}

void add_dots(const double *vector, const double *rows, int64_t row_step, int64_t row_count,
              int64_t depth, double *sums)
{
    if (depth == 0)
        return;
    int64_t i = 0;
    /* Four sums at once hide the latency of an addition. */
    for (; i + 4 <= row_count; i += 4) {
        double sum0 = sums[i];
        double sum1 = sums[i + 1];
        double sum2 = sums[i + 2];
        double sum3 = sums[i + 3];
        FOR_EACH_POLLED (k, depth) {
            sum0 += vector[k] * rows[i * row_step + k];
            sum1 += vector[k] * rows[(i + 1) * row_step + k];
            sum2 += vector[k] * rows[(i + 2) * row_step + k];
            sum3 += vector[k] * rows[(i + 3) * row_step + k];
        }
        sums[i] = sum0;
        sums[i + 1] = sum1;
        sums[i + 2] = sum2;
        sums[i + 3] = sum3;
    }
    for (; i < row_count; i++) {
        double sum = sums[i];
        FOR_EACH_POLLED (k, depth)
            sum += vector[k] * rows[i * row_step + k];
        sums[i] = sum;
    }
}

struct items {
    int64_t count, per_tile;
    item_fn *run;
    const void *context;
};

static void run_items(const void *context, size_t tile, void *scratch)
{
    const struct items *items = context;
    int64_t first = (int64_t)tile * items->per_tile;
    int64_t end = MIN(first + items->per_tile, items->count);
    FOR_EACH_POLLED (i, end - first)
        items->run(items->context, first + i, scratch);
}

void spread_items(struct team *team, int64_t items, double cost, item_fn *run, const void *context)
{
    const double tile_cost = 1e5;
    struct items all = {items, (int64_t)(tile_cost / (cost + 8)) + 1, run, context};
    team_run(team, (size_t)((items + all.per_tile - 1) / all.per_tile), run_items, &all);
}
