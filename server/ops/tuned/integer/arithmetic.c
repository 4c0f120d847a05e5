/* Arithmetic on two quantised operands, a chunk at a time. Bytes go straight to bytes. Other types
 * are centred, combined and then quantised. */
#include <math.h>
#include <string.h>

#include "ops/elementwise/broadcast.h"
#include "ops/tuned/integer/family.h"
#include "ops/tuned/tiling.h"

/* Elements that wait in the first-level cache between the steps. */
enum { CHUNK = 1024, BYTE_CHUNK = 8192 };

enum { LEAST_UNCHECKED = 8192 }; /* elements, from which try_without_checks pays */

struct arithmetic {
    const struct kernels *kernels;
    arithmetic_kernel *kernel;
    struct arithmetic_job job;           /* the jobs have no data pointers yet */
    byte_arithmetic_kernel *byte_kernel; /* if not NULL, it is used instead */
    struct byte_arithmetic_job byte_job;
    struct broadcast walks[2];
    size_t count, tiles;
};

struct integer_arithmetic_call {
    const struct arithmetic *state;
    const struct node *node;
};

struct integer_arithmetic_chunk {
    int16_t operands[2][CHUNK];
    float reals[CHUNK];
};

static void centre_operand(const struct integer_arithmetic_call *call, int operand, size_t start,
                           size_t count, int16_t *centred)
{
    const struct tensor *tensor = call->node->in[operand];
    const struct broadcast *walk = &call->state->walks[operand];
    centre_kernel *centre = centre_kernel_for(call->state->kernels, tensor->type);
    const size_t size = dtype_size(tensor->type);
    const bool repeats = broadcast_step(walk, 0) == 0;
    struct broadcast_cursor at = broadcast_seek(walk, (int64_t)start);
    for (size_t done = 0; done < count;) {
        const size_t run = MIN((size_t)at.left, count - done);
        centre(&(struct centre_job){(const char *)tensor->data + at.offsets[0] * size,
                                    centred + done, 1, repeats ? 1 : run,
                                    .zero_point = zero_point_of(tensor)});
        const int16_t first = centred[done];
        for (size_t i = 1; repeats && i < run; i++)
            centred[done + i] = first;
        broadcast_advance(walk, &at, (int64_t)run);
        done += run;
    }
}

static void combine(const struct integer_arithmetic_call *call,
                    struct integer_arithmetic_chunk *chunk, size_t start, size_t count)
{
    const struct arithmetic *state = call->state;
    const struct tensor *output = call->node->out[0];
    struct arithmetic_job job = state->job;
    job.a = chunk->operands[0];
    job.b = chunk->operands[1];
    job.output = chunk->reals;
    job.count = count;
    state->kernel(&job);
    encode_floats(state->kernels, output, start, count, chunk->reals);
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct integer_arithmetic_call *call = context;
    const struct arithmetic *state = call->state;
    const struct range part = range_part_in_units(state->count, CACHE_LINE, state->tiles, tile);
    struct integer_arithmetic_chunk *chunk = scratch;
    for (size_t start = part.first; start < part.end; start += CHUNK) {
        const size_t count = MIN(CHUNK, part.end - start);
        for (int operand = 0; operand < 2; operand++)
            centre_operand(call, operand, start, count, chunk->operands[operand]);
        combine(call, chunk, start, count);
    }
}

/* Finds some bytes of a broadcast operand, or lays them out in `room`. */
static const uint8_t *operand_bytes(const struct tensor *tensor, const struct broadcast *walk,
                                    size_t start, size_t count, uint8_t *room)
{
    const uint8_t *data = tensor->data;
    const bool repeats_element = broadcast_step(walk, 0) == 0;
    const bool repeats_run = walk->rank > 1 && walk->strides[1][0] == 0;
    struct broadcast_cursor at = broadcast_seek(walk, (int64_t)start);
    if (!repeats_element && (size_t)at.left >= count)
        return data + at.offsets[0];
    for (size_t done = 0; done < count;) {
        size_t length = MIN((size_t)at.left, count - done);
        if (repeats_element)
            memset(room + done, data[at.offsets[0]], length);
        else
            memcpy(room + done, data + at.offsets[0], length);
        if (repeats_run && at.index[0] == 0) {
            const size_t all = MIN((size_t)(at.left * (walk->dims[1] - at.index[1])), count - done);
            for (; length < all; length = MIN(2 * length, all))
                memcpy(room + done + length, room + done, MIN(length, all - length));
            at = broadcast_seek(walk, (int64_t)(start + done + MIN(length, count - done - 1)));
        } else {
            broadcast_advance(walk, &at, (int64_t)length);
        }
        done += length;
    }
    return room;
}

static void run_byte_tile(const void *context, size_t tile, void *scratch)
{
    const struct integer_arithmetic_call *call = context;
    const struct arithmetic *state = call->state;
    const struct node *n = call->node;
    const struct range part = range_part_in_units(state->count, CACHE_LINE, state->tiles, tile);
    const bool broadcasts = tensor_count(n->in[0]) != tensor_count(n->in[1]) ||
                            (size_t)tensor_count(n->in[0]) != state->count;
    uint8_t *room = scratch;
    struct byte_arithmetic_job job = state->byte_job;
    for (size_t start = part.first; start < part.end; start += job.count) {
        job.count = broadcasts ? MIN(BYTE_CHUNK, part.end - start) : part.end - start;
        job.a = operand_bytes(n->in[0], &state->walks[0], start, job.count, room);
        job.b = operand_bytes(n->in[1], &state->walks[1], start, job.count, room + BYTE_CHUNK);
        job.output = (uint8_t *)n->out[0]->data + start;
        state->byte_kernel(&job);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct integer_arithmetic_call call = {state, &d->node};
    team_run(d->team, call.state->tiles, call.state->byte_kernel ? run_byte_tile : run_tile, &call);
    return true;
}

static bool has_byte_kernel(const struct node *n)
{
    return n->op != &op_prelu && n->in[0]->type == n->in[1]->type && has_ordinary_bytes(n->in[0]) &&
           has_ordinary_bytes(n->in[1]) && has_ordinary_bytes(n->out[0]);
}

static struct byte_arithmetic_job byte_job_of(const struct node *n,
                                              const struct arithmetic_job *scales)
{
    const struct tensor *output = n->out[0];
    const double largest = n->op == &op_mul
                               ? UINT8_MAX * scales->a_scale * UINT8_MAX * scales->b_scale
                               : UINT8_MAX * (scales->a_scale + fabs(scales->b_scale));
    struct byte_arithmetic_job job = {
        .are_signed = n->in[0]->type == DT_I8,
        .a_zero_point = zero_point_of(n->in[0]),
        .b_zero_point = zero_point_of(n->in[1]),
        .a_scale = scales->a_scale,
        .b_scale = scales->b_scale,
        .output_scale = scale_of(output),
        /* The estimate has at most five roundings and the reference two, each of at most 2^-24 of
         * the largest result. */
        .doubt = (float)MIN(1, (largest / scale_of(output) + 1) * 0x1p-21),
        .is_unsigned = output->type == DT_U8,
        .zero_point = zero_point_of(output),
    };
    epilogue_quantised_range(n, &job.low, &job.high);
    job.low = MIN(job.low, job.high);
    return job;
}

/* Whether two jobs give the same for every pair of bytes. */
static bool always_agree(byte_arithmetic_kernel *kernel, struct byte_arithmetic_job one,
                         struct byte_arithmetic_job other)
{
    enum { VALUES = 256, BLOCK = 16 * VALUES };
    uint8_t a[BLOCK], b[BLOCK], results[2][BLOCK];
    for (size_t i = 0; i < BLOCK; i++)
        a[i] = (uint8_t)i;
    one.a = other.a = a;
    one.b = other.b = b;
    one.count = other.count = BLOCK;
    one.output = results[0];
    other.output = results[1];
    for (size_t first = 0; first < VALUES; first += BLOCK / VALUES) {
        for (size_t row = 0; row < BLOCK / VALUES; row++)
            memset(b + row * VALUES, (int)(first + row), VALUES);
        kernel(&one);
        kernel(&other);
        if (memcmp(results[0], results[1], BLOCK) != 0)
            return false;
    }
    return true;
}

/* Checking each estimate takes as long as making it. Most often, with the scales as they are or
 * moved by a last bit, the estimates of all 65,536 pairs are right, and then need no check. */
static void try_without_checks(byte_arithmetic_kernel *kernel, struct byte_arithmetic_job *job)
{
    static const double nudges[] = {1, 1 + 0x1p-24, 1 - 0x1p-24, 1 + 0x1p-23, 1 - 0x1p-23};
    for (size_t i = 0; job->doubt < 0.5F && i < COUNT_OF(nudges) * COUNT_OF(nudges); i++) {
        struct byte_arithmetic_job unchecked = *job;
        unchecked.doubt = 0;
        unchecked.a_scale *= nudges[i % COUNT_OF(nudges)];
        unchecked.b_scale *= nudges[i / COUNT_OF(nudges)];
        if (always_agree(kernel, *job, unchecked)) {
            *job = unchecked;
            return;
        }
    }
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    const struct kernel_epilogue epilogue = epilogue_of(n);
    struct arithmetic state = {
        .kernels = kernels,
        .kernel = n->op == &op_mul     ? kernels->integer_multiply
                  : n->op == &op_prelu ? kernels->integer_prelu
                                       : kernels->integer_add,
        .job = {.a_scale = scale_of(n->in[0]),
                .b_scale = n->op == &op_sub ? -scale_of(n->in[1]) : scale_of(n->in[1]),
                .low = epilogue.low,
                .high = epilogue.high},
        .count = tensor_count(n->out[0]),
    };
    if (has_byte_kernel(n)) {
        state.byte_kernel = n->op == &op_mul ? kernels->byte_product : kernels->byte_sum;
        state.byte_job = byte_job_of(n, &state.job);
        if (state.count >= LEAST_UNCHECKED)
            try_without_checks(state.byte_kernel, &state.byte_job);
    }
    for (int i = 0; i < 2; i++)
        state.walks[i] =
            broadcast_make(&n->out[0]->shape, (const struct shape *[]){&n->in[i]->shape}, 1);
    const double work = state.byte_kernel ? 2 * BYTE_WORK : 3 * ELEMENT_WORK;
    state.tiles = tiles_for((double)state.count * work, preparation->threads,
                            divide_up(state.count, CACHE_LINE));
    workload->kernel = "integer_arithmetic";
    return set_run(preparation, workload, run, &state, sizeof state, err);
}

static const char *declines(const struct node *n)
{
    if (!n->in[0]->quant || !n->in[1]->quant)
        return "the tuned kernels take two operands that are both FP32 or both quantised";
    if (n->epilogue.bias || n->epilogue.residual)
        return "the tuned kernel fuses only a clamp";
    const char *reason = unless_centrable(n->in[0]);
    reason = reason ? reason : unless_centrable(n->in[1]);
    return reason ? reason : unless_encodable(n->out[0]);
}

const struct family family_integer_arithmetic = {declines, prepare,
                                                 OPS(&op_add, &op_sub, &op_mul, &op_prelu)};
