#include "ops/tuned/gemm/block_panels.h"

#include <string.h>

#include "ops/vectorised.h"

enum { WORD_BITS = 32, TERMS_AT_ONCE = 256 };

static enum code_form form_of(const struct block_format *format)
{
    if (!format_is_integer(format))
        return format->bits <= 4 ? FORM_LEVEL_4 : FORM_FLOAT_8;
    if (format->bits <= 2)
        return FORM_INTEGER_2;
    return format->bits <= 4 ? FORM_INTEGER_4 : FORM_INTEGER_8;
}

/* What is added to signed codes and their zero points, to make them unsigned. */
static int offset_of(const struct block_format *format)
{
    return format->kind == CODE_SIGNED ? 1 << (format->bits - 1) : 0;
}

/* A float of fewer than 8 bits gets further bits of mantissa. */
static int padding_of(const struct block_format *format)
{
    return form_of(format) == FORM_FLOAT_8 ? 8 - format->bits : 0;
}

/* The geometry of both packings. Rows are terms for codes, and blocks for parameters. */
enum {
    KEY_FORMAT, /* 0 for parameters that are not codes */
    KEY_WIDTH,
    KEY_COLUMNS,
    KEY_ROWS,
    KEY_COLUMN_STEP,
    KEY_ROW_STEP,
    KEY_WORDS,
    KEY_KIND = KEY_WORDS,
    KEY_COLUMN_BLOCK,
    KEY_OFFSET,
};

ALWAYS_INLINE void pack_words(const uint8_t *codes, size_t count, unsigned bits, uint32_t *words,
                              size_t width)
{
    const size_t in_word = WORD_BITS / bits;
    for (size_t k = 0; k < count; k += in_word, words += width) {
        uint32_t word = 0;
        for (size_t term = 0; term < in_word; term += 4) {
            uint32_t four;
            memcpy(&four, codes + k + term, sizeof four);
            word |= four << place_in_word(bits, term);
        }
        *words = word;
    }
}

/* Packs some rows of every column. False if one of their codes stands for no finite number. */
static bool pack_band(const int64_t *key, const struct tensor *source, int64_t first, int64_t end,
                      uint32_t *words)
{
    const struct block_format *format = block_format_of(key[KEY_FORMAT]);
    const unsigned bits = form_bits(form_of(format));
    const int offset = offset_of(format), padding = padding_of(format);
    const size_t width = key[KEY_WIDTH];
    float values[MOST_CODES];
    format_values(format, values);
    bool is_finite = true;
    for (int64_t column = 0; column < key[KEY_COLUMNS]; column++) {
        uint32_t *own = words + column / width * key[KEY_WORDS] * width + column % width;
        for (int64_t k = first; k < end; k += TERMS_AT_ONCE) {
            const int64_t count = MIN(end - k, TERMS_AT_ONCE);
            uint8_t codes[TERMS_AT_ONCE] = {0};
            format->unpack(format, source->data,
                           column * key[KEY_COLUMN_STEP] + k * key[KEY_ROW_STEP], key[KEY_ROW_STEP],
                           count, codes);
            for (int64_t i = 0; format->specials != SPECIALS_NONE && i < count; i++)
                is_finite &= isfinite(values[codes[i]]) != 0;
            for (int64_t i = 0; (offset || padding) && i < count; i++)
                codes[i] = (uint8_t)((codes[i] ^ offset) << padding);
            pack_words(codes, count, bits, own + k * bits / WORD_BITS * width, width);
            checkpoint_poll(count);
        }
    }
    return is_finite;
}

/* A word after the panels is 1 if all codes stand for finite numbers. */
static void pack_codes(const struct packing *packing, const struct tensor *source, void *packed)
{
    const int64_t *key = packing->geometry;
    /* The source may be paged out, so it is read roughly in order. */
    const int64_t band = key[KEY_ROW_STEP] > key[KEY_COLUMN_STEP] ? TERMS_AT_ONCE : key[KEY_ROWS];
    uint32_t *words = polled_fill(packed, 0, packing->bytes);
    bool is_finite = true;
    for (int64_t first = 0; first < key[KEY_ROWS]; first += band)
        is_finite &= pack_band(key, source, first, MIN(first + band, key[KEY_ROWS]), words);
    words[packing->bytes / sizeof *words - 1] = is_finite;
}

static bool prepare_codes(struct block_panels *panels, const struct block_weights *w, size_t width,
                          struct preparation *preparation, struct error *err)
{
    const size_t words = divide_up(w->axes[0].size, width) * panels->words * width;
    const struct packing packing = {
        .format = "block codes",
        .geometry = {[KEY_FORMAT] = w->format,
                     [KEY_WIDTH] = (int64_t)width,
                     [KEY_COLUMNS] = w->axes[0].size,
                     [KEY_ROWS] = w->axes[1].size,
                     [KEY_COLUMN_STEP] = w->axes[0].code_step,
                     [KEY_ROW_STEP] = w->axes[1].code_step,
                     [KEY_WORDS] = (int64_t)panels->words},
        .bytes = (words + 1) * sizeof(uint32_t),
        .pack = pack_codes,
    };
    panels->codes = preparation->pack(preparation, w->codes, &packing, err);
    return panels->codes &&
           (panels->codes[words] || fail(err, ERR_UNSUPPORTED, "a weight is not finite"));
}

/* How many parameters a panel has for each block. */
static size_t parameters_across(int64_t kind, size_t width)
{
    return kind == PARAMETER_SHARED ? 2 : width;
}

static void pack_parameters(const struct packing *packing, const struct tensor *source,
                            void *packed)
{
    const int64_t *key = packing->geometry;
    const struct block_format *format = block_format_of(key[KEY_FORMAT]);
    const int64_t across = (int64_t)parameters_across(key[KEY_KIND], key[KEY_WIDTH]);
    size_t at = 0;
    for (int64_t first = 0; first < key[KEY_COLUMNS]; first += key[KEY_WIDTH]) {
        FOR_EACH_POLLED (block, key[KEY_ROWS]) {
            for (int64_t i = 0; i < across; i++, at++) {
                const int64_t column =
                    MIN(first + i * (key[KEY_WIDTH] / across), key[KEY_COLUMNS] - 1);
                const int64_t index = column / key[KEY_COLUMN_BLOCK] * key[KEY_COLUMN_STEP] +
                                      block * key[KEY_ROW_STEP];
                float value = block_parameter(source, format, index);
                value = key[KEY_OFFSET] ? value + (float)key[KEY_OFFSET] : value;
                if (key[KEY_KIND] == PARAMETER_BYTES)
                    ((uint8_t *)packed)[at] = (uint8_t)value;
                else
                    ((float *)packed)[at] = value;
            }
        }
    }
}

static bool prepare_parameters(struct block_parameters *parameters, const struct block_weights *w,
                               bool are_zero_points, size_t width, struct preparation *preparation,
                               struct error *err)
{
    const struct block_axis *columns = &w->axes[0], *terms = &w->axes[1];
    const struct block_format *format = are_zero_points ? zero_point_format(w) : NULL;
    /* Layers of any width may share one parameter, and then share its packing too. */
    const bool is_uniform = columns->block == WHOLE_AXIS;
    const int64_t column_count = is_uniform ? 1 : columns->size;
    const size_t blocks = divide_up(terms->size, terms->block);
    if (columns->block % (width / 2) == 0)
        parameters->kind = PARAMETER_SHARED;
    else
        parameters->kind = format && format_is_integer(format) ? PARAMETER_BYTES : PARAMETER_FLOATS;
    const size_t across = parameters_across(parameters->kind, width);
    const struct packing packing = {
        .format = "block parameters",
        .geometry = {[KEY_FORMAT] = format ? w->format : 0,
                     [KEY_WIDTH] = (int64_t)width,
                     [KEY_COLUMNS] = column_count,
                     [KEY_ROWS] = (int64_t)blocks,
                     [KEY_COLUMN_STEP] = are_zero_points ? columns->zero_step : columns->scale_step,
                     [KEY_ROW_STEP] = are_zero_points ? terms->zero_step : terms->scale_step,
                     [KEY_KIND] = parameters->kind,
                     [KEY_COLUMN_BLOCK] = columns->block,
                     [KEY_OFFSET] = format ? offset_of(format) : 0},
        .bytes = divide_up(column_count, width) * blocks * across *
                 (parameters->kind == PARAMETER_BYTES ? 1 : sizeof(float)),
        .pack = pack_parameters,
    };
    parameters->panel_step = is_uniform ? 0 : blocks * across;
    parameters->block_step = blocks == 1 ? 0 : across;
    parameters->data =
        preparation->pack(preparation, are_zero_points ? w->zero_points : w->scales, &packing, err);
    return parameters->data != NULL;
}

bool block_panels_prepare(struct block_panels *panels, const struct block_product_shape *product,
                          size_t width, struct preparation *preparation, struct error *err)
{
    const struct block_weights *w = &product->weights;
    const struct block_format *format = block_format_of(w->format);
    const size_t terms = round_up(product->depth, MAX(product->input_block, 1));
    *panels = (struct block_panels){
        .words = divide_up(terms * form_bits(form_of(format)), WORD_BITS),
        .depth = product->depth,
        .block = w->axes[1].block,
        .input_block = product->input_block,
        .form = form_of(format),
        .mantissa_bits = format->mantissa_bits + padding_of(format),
        .bias = format->bias,
    };
    for (int code = 0; panels->form == FORM_LEVEL_4 && code < 1 << format->bits; code++)
        panels->levels[code] = format_value(format, (uint8_t)code);
    if (!prepare_codes(panels, w, width, preparation, err) ||
        !prepare_parameters(&panels->scales, w, false, width, preparation, err))
        return false;
    if (w->zero_points)
        return prepare_parameters(&panels->zero_points, w, true, width, preparation, err);
    const float zero_point = w->zero_point + (float)offset_of(format);
    const float halves[] = {zero_point, zero_point};
    panels->zero_points = (struct block_parameters){
        arena_copy(preparation->arena, halves, sizeof halves), .kind = PARAMETER_SHARED};
    return panels->zero_points.data || fail_memory(err);
}
