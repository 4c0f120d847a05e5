/* Stockham's mixed-radix passes. A length with a large prime factor becomes a convolution whose
 * length is a power of two, by Bluestein's method. */
#include "ops/nn/fft.h"

#include <math.h>

#include "ops/polled.h"

/* A pass costs its radix for each element. Past this, Bluestein's method is quicker. */
enum { LARGEST_RADIX = 31 };

/* The radix of the next pass, or 0 if the length has no small factor. */
static int64_t next_radix(int64_t length)
{
    if (length % 4 == 0)
        return 4;
    for (int64_t factor = 2; factor <= LARGEST_RADIX; factor++)
        if (length % factor == 0)
            return factor;
    return 0;
}

static int64_t size_of_passes(int64_t length)
{
    int64_t rest = length;
    while (rest > 1 && next_radix(rest))
        rest /= next_radix(rest);
    if (rest == 1)
        return length;
    int64_t size = 1;
    while (size < 2 * length - 1)
        size *= 2;
    return size;
}

int64_t fft_table_count(int64_t length)
{
    const int64_t size = size_of_passes(length);
    return size == length ? size : 2 * size + length;
}

int64_t fft_work_count(int64_t length)
{
    return 2 * size_of_passes(length);
}

double fft_flops(int64_t length)
{
    const double size = (double)size_of_passes(length);
    return (size > (double)length ? 10 : 5) * size * log2(2 * size);
}

static inline struct phasor plus(struct phasor a, struct phasor b)
{
    return (struct phasor){a.re + b.re, a.im + b.im};
}

static inline struct phasor minus(struct phasor a, struct phasor b)
{
    return (struct phasor){a.re - b.re, a.im - b.im};
}

static inline struct phasor times(struct phasor a, struct phasor b)
{
    return (struct phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static inline struct phasor conjugate(struct phasor a)
{
    return (struct phasor){a.re, -a.im};
}

/* A pass splits each of `stride` interleaved transforms into `radix` shorter ones. This is one step
 * of it: the inputs are `part` apart from `base`, and the outputs `stride` apart. */
struct butterflies {
    const struct phasor *roots, *in;
    struct phasor *out;
    int64_t base, stride, part;
};

static void radix_2(const struct butterflies b)
{
    const struct phasor turn = b.roots[b.base];
    FOR_EACH_POLLED (i, b.stride) {
        const struct phasor x = b.in[i];
        const struct phasor y = b.in[i + b.part];
        b.out[i] = plus(x, y);
        b.out[i + b.stride] = times(minus(x, y), turn);
    }
}

static void radix_4(const struct butterflies b)
{
    const double quarter = b.roots[b.part].im; /* -1, or 1 for the inverse */
    const struct phasor turns[] = {b.roots[b.base], b.roots[2 * b.base], b.roots[3 * b.base]};
    FOR_EACH_POLLED (i, b.stride) {
        const struct phasor *x = b.in + i;
        const struct phasor even_sum = plus(x[0], x[2 * b.part]);
        const struct phasor even_rest = minus(x[0], x[2 * b.part]);
        const struct phasor odd_sum = plus(x[b.part], x[3 * b.part]);
        const struct phasor odd_rest = minus(x[b.part], x[3 * b.part]);
        const struct phasor turned = {-quarter * odd_rest.im, quarter * odd_rest.re};
        b.out[i] = plus(even_sum, odd_sum);
        b.out[i + b.stride] = times(plus(even_rest, turned), turns[0]);
        b.out[i + 2 * b.stride] = times(minus(even_sum, odd_sum), turns[1]);
        b.out[i + 3 * b.stride] = times(minus(even_rest, turned), turns[2]);
    }
}

static void any_radix(const struct butterflies b, int64_t radix)
{
    for (int64_t branch = 0; branch < radix; branch++) {
        struct phasor turns[LARGEST_RADIX];
        for (int64_t j = 0, root = branch * b.base; j < radix; j++) {
            turns[j] = b.roots[root];
            root += branch * b.part;
            root -= root >= radix * b.part ? radix * b.part : 0;
        }
        FOR_EACH_POLLED (i, b.stride) {
            struct phasor sum = {0, 0};
            for (int64_t j = 0; j < radix; j++)
                sum = plus(sum, times(b.in[i + j * b.part], turns[j]));
            b.out[i + branch * b.stride] = sum;
        }
    }
}

/* Transforms the first half of `work`, with the second as spare room. */
static void run_passes(const struct fft *fft, struct phasor *work)
{
    struct phasor *from = work;
    struct phasor *to = work + fft->size;
    for (int64_t stride = 1; stride < fft->size;) {
        const int64_t radix = next_radix(fft->size / stride);
        const int64_t part = fft->size / radix; /* NOLINT(clang-analyzer-core.DivideZero) */
        for (int64_t base = 0; base < part; base += stride) {
            const struct butterflies b = {fft->roots, from + base, to + base * radix,
                                          base,       stride,      part};
            if (radix == 4)
                radix_4(b);
            else if (radix == 2)
                radix_2(b);
            else
                any_radix(b, radix);
        }
        struct phasor *result = to;
        to = from;
        from = result;
        stride *= radix;
    }
    polled_copy(work, from, (size_t)fft->size * sizeof *work);
}

/* The root of unity that is `index` parts in `count` of a turn. */
static struct phasor root_of(const struct fft *fft, int64_t index, int64_t count)
{
    const double angle = (fft->inverse ? 2 : -2) * M_PI * (double)index / (double)count;
    return (struct phasor){cos(angle), sin(angle)};
}

struct fft fft_make(int64_t length, bool inverse, struct phasor *tables, struct phasor *work)
{
    struct fft fft = {length, size_of_passes(length), inverse, tables};
    FOR_EACH_POLLED (i, fft.size)
        tables[i] = 2 * i > fft.size ? conjugate(tables[fft.size - i]) : root_of(&fft, i, fft.size);
    if (fft.size == length)
        return fft;

    struct phasor *filter = tables + fft.size;
    struct phasor *chirp = filter + fft.size;
    polled_fill(work, 0, (size_t)fft.size * sizeof *work);
    int64_t square = 0; /* of i, modulo twice the length */
    FOR_EACH_POLLED (i, length) {
        chirp[i] = root_of(&fft, square, 2 * length);
        work[i] = work[i > 0 ? fft.size - i : 0] = conjugate(chirp[i]);
        square = (square + 2 * i + 1) % (2 * length);
    }
    run_passes(&fft, work);
    FOR_EACH_POLLED (i, fft.size)
        filter[i] = (struct phasor){work[i].re / (double)fft.size, work[i].im / (double)fft.size};
    fft.chirp = chirp;
    fft.filter = filter;
    return fft;
}

void fft_run(const struct fft *fft, struct phasor *work)
{
    if (!fft->chirp) {
        run_passes(fft, work);
        return;
    }
    FOR_EACH_POLLED (i, fft->size)
        work[i] = i < fft->length ? times(work[i], fft->chirp[i]) : (struct phasor){0, 0};
    run_passes(fft, work);
    /* Between two conjugations, the same passes go the other way. */
    FOR_EACH_POLLED (i, fft->size)
        work[i] = conjugate(times(work[i], fft->filter[i]));
    run_passes(fft, work);
    FOR_EACH_POLLED (i, fft->length)
        work[i] = times(conjugate(work[i]), fft->chirp[i]);
}
