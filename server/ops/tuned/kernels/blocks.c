/* Weights in blocks of codes, for inputs in floats. Each weight is decoded to the float that the
 * reference has for it. */
#include "ops/tuned/kernels/blocks.h"

#include "ops/quant/block_weights.h"
#include "ops/tuned/kernels/permute.h"

/* What turns a code into its value. */
struct decoder {
    vec levels[16 / LANES];
    unsigned to_mantissa; /* the shift from the top byte */
    uvec rebias;
    vec least_normal;
};

INLINE struct decoder decoder_for(const struct block_panels *b)
{
    struct decoder decoder = {.to_mantissa = (unsigned)b->mantissa_bits + 1};
    memcpy(decoder.levels, b->levels, sizeof decoder.levels);
    decoder.rebias += (uint32_t)(127 - b->bias) << 23;
    decoder.least_normal = (vec)(decoder.rebias + (1U << 23));
    return decoder;
}

INLINE vec level_of(const struct decoder *decoder, ivec codes)
{
    vec value = vec_permute(decoder->levels[0], codes);
    UNROLL
    for (int part = 1; part < 16 / LANES; part++)
        value = vec_select(codes >= part * LANES, vec_permute(decoder->levels[part], codes), value);
    return value;
}

/* No subnormal float takes part, as those may be flushed. A code whose exponent is 0 is read as if
 * it had a leading 1, which the second operand takes off again; for any other that is larger. */
INLINE vec float_of(const struct decoder *decoder, uvec top_bytes)
{
    const vec normal = (vec)(((top_bytes & 0x7F000000) >> decoder->to_mantissa) + decoder->rebias);
    const vec size = vec_at_most(normal, normal + normal - decoder->least_normal);
    return (vec)((uvec)size | (top_bytes & 0x80000000));
}

INLINE vec value_of(const struct decoder *decoder, enum code_form form, uvec words, size_t term)
{
    const unsigned bits = form_bits(form), place = place_in_word(bits, term);
    if (form == FORM_FLOAT_8)
        return float_of(decoder, words << (24 - place));
    const ivec codes = (ivec)(words >> place & ((1U << bits) - 1));
    return form == FORM_LEVEL_4 ? level_of(decoder, codes) : vec_from_ints(codes);
}

/* A walk down one panel, whose weights are either stored, or multiplied by a row. */
struct walk {
    enum code_form form; /* a constant, as is `multiplies` */
    bool multiplies;
    struct decoder decoder;
    vec scales[PANEL_VECTORS], zero_points[PANEL_VECTORS], sums[PANEL_VECTORS];
    const float *a;
    float *weights;
};

INLINE void take_term(struct walk *walk, const uvec words[PANEL_VECTORS], size_t term, size_t k)
{
    UNROLL
    for (size_t v = 0; v < PANEL_VECTORS; v++) {
        const vec value = value_of(&walk->decoder, walk->form, words[v], term);
        const vec weight = (value - walk->zero_points[v]) * walk->scales[v];
        if (walk->multiplies)
            walk->sums[v] = vec_accumulate(walk->sums[v], vec_splat(walk->a[k]), weight);
        else
            vec_store(walk->weights + k * PANEL_WIDTH + v * LANES, weight);
    }
}

INLINE void take_terms(struct walk *walk, const struct block_panels *b, size_t panel, size_t k,
                       size_t end)
{
    const size_t in_word = WORD_BITS / form_bits(walk->form);
    const uint32_t *codes = b->codes + panel * b->words * PANEL_WIDTH;
    for (size_t block = k / b->block; k < end; block++) {
        block = b->groups ? (size_t)b->groups[k] : block;
        const size_t stop = b->groups ? k + 1 : MIN(end, (block + 1) * b->block);
        load_parameters(&b->scales, panel, block, walk->scales);
        load_parameters(&b->zero_points, panel, block, walk->zero_points);
        while (k < stop) {
            const uint32_t *row = codes + k / in_word * PANEL_WIDTH;
            const uvec words[] = {(uvec)vec_load(row), (uvec)vec_load(row + LANES)};
            prefetch_codes(row);
            if (__builtin_expect(k % in_word != 0 || k + in_word > stop, 0)) {
                take_term(walk, words, k % in_word, k);
                k++;
                continue;
            }
            UNROLL
            for (size_t term = 0; term < in_word; term++)
                take_term(walk, words, term, k + term);
            k += in_word;
        }
    }
}

#define FORM_CASE(form, call, ...)                                                                 \
    case (form):                                                                                   \
        call((form), __VA_ARGS__);                                                                 \
        break;
#define WITH_CONSTANT_FORM(form, ...)                                                              \
    switch (form) {                                                                                \
        FORM_CASE(FORM_INTEGER_2, __VA_ARGS__)                                                     \
        FORM_CASE(FORM_INTEGER_4, __VA_ARGS__)                                                     \
        FORM_CASE(FORM_INTEGER_8, __VA_ARGS__)                                                     \
        FORM_CASE(FORM_LEVEL_4, __VA_ARGS__)                                                       \
        FORM_CASE(FORM_FLOAT_8, __VA_ARGS__)                                                       \
    }

INLINE void decode_panel(enum code_form form, const struct block_panels *b, size_t panel,
                         float *weights) /* NOLINT(*-non-const-parameter) */
{
    struct walk walk = {form, false, decoder_for(b), .weights = weights};
    take_terms(&walk, b, panel, 0, b->depth);
}

void KERNEL(decode_blocks)(const struct block_job *job)
{
    const struct block_panels b = *job->b; /* a copy, so stores cannot alias it */
    for (size_t column = 0; column < job->columns; column += PANEL_WIDTH) {
        WITH_CONSTANT_FORM(b.form, decode_panel, &b, (job->first_column + column) / PANEL_WIDTH,
                           job->c + column * b.depth);
        poll_products(4 * b.depth * PANEL_WIDTH);
    }
}

INLINE void add_terms(enum code_form form, const struct block_job *job, size_t column, size_t first,
                      size_t end, vec sums[PANEL_VECTORS])
{
    struct walk walk = {form, true, decoder_for(job->b), .sums = {sums[0], sums[1]}, .a = job->a};
    take_terms(&walk, job->b, (job->first_column + column) / PANEL_WIDTH, first, end);
    sums[0] = walk.sums[0];
    sums[1] = walk.sums[1];
}

OUT_OF_LINE void add_part(const struct block_job *job, size_t column, size_t first, size_t end,
                          vec sums[PANEL_VECTORS])
{
    WITH_CONSTANT_FORM(job->b->form, add_terms, job, column, first, end, sums);
}

/* As gemm's multiply_in_parts. */
static void add_long_sum(const struct block_job *job, size_t column, vec sums[PANEL_VECTORS])
{
    dvec totals[PANEL_VECTORS] = {0};
    for (size_t k = 0; k < job->b->depth; k += SUM_PART) {
        vec part[PANEL_VECTORS] = {0};
        add_part(job, column, k, MIN(k + SUM_PART, job->b->depth), part);
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            totals[v] += __builtin_convertvector(part[v], dvec);
    }
    for (size_t v = 0; v < PANEL_VECTORS; v++)
        sums[v] = __builtin_convertvector(totals[v] + __builtin_convertvector(sums[v], dvec), vec);
}

void KERNEL(block_row)(const struct block_job *job)
{
    const size_t depth = job->b->depth;
    for (size_t column = 0; column < job->columns; column += PANEL_WIDTH) {
        vec sums[PANEL_VECTORS];
        start_row(job, column, sums);
        if (depth > LONGEST_SUM)
            add_long_sum(job, column, sums);
        else
            add_part(job, column, 0, depth, sums);
        finish_row(job, 0, column, sums);
        poll_products(4 * depth * PANEL_WIDTH);
    }
}

/* The largest lane, where none is NaN. */
INLINE float largest_of(vec x)
{
    UNROLL
    for (int apart = LANES / 2; apart > 0; apart /= 2)
        x = vec_at_least(x, vec_permute(x, lane_indices() ^ apart));
    return x[0];
}

/* `count` is that of the inputs that exist. One that is not finite makes the total NaN. */
INLINE void round_block(const float *input, size_t count, size_t block, char *output)
{
    const float rounder = 0x1.8p23F; /* floats of this size are integers */
    vec largest = vec_zero(), total = vec_zero();
    for (size_t at = 0; at < count; at += LANES)
        largest = vec_at_least(largest, vec_abs(vec_load_up_to(input + at, count - at)));
    const struct input_scale scale = input_scale_for(largest_of(largest));
    size_t at = 0;
    for (; at < count; at += LANES) {
        const vec steps = vec_load_up_to(input + at, count - at) * scale.inverse + rounder;
        ivec_store_8(output + at, (ivec)steps);
        total += steps - rounder;
    }
    if (at < block)
        memset(output + at, 0, block - at);
    memcpy(output + block, &(struct rounded_block){scale.step, vec_total(total)},
           sizeof(struct rounded_block));
}

void KERNEL(round_blocks)(const struct round_blocks_job *whole)
{
    const struct round_blocks_job job = *whole; /* a copy, so stores cannot alias it */
    char *output = job.output;
    for (size_t row = 0; row < job.rows; row++) {
        for (size_t k = 0; k < job.depth; k += job.block) {
            round_block(job.input + row * job.depth + k, MIN(job.block, job.depth - k), job.block,
                        output);
            output += job.block + sizeof(struct rounded_block);
        }
    }
}
