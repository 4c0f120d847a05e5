/* The fast Fourier transform of any length, in double. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct phasor {
    double re, im;
};

/* The tables for one length and direction. Any number of threads may use them at once. */
struct fft {
    int64_t length;
    int64_t size; /* of the passes: the length, or a power of two if Bluestein's method is used */
    bool inverse;
    const struct phasor *roots;
    const struct phasor *chirp, *filter; /* of Bluestein's method, or NULL */
};

/* How many phasors the tables take, and the work of one transform. */
int64_t fft_table_count(int64_t length);
int64_t fft_work_count(int64_t length);

double fft_flops(int64_t length);

/* Fills `tables`, which must outlive the result. `work` is only borrowed. */
struct fft fft_make(int64_t length, bool inverse, struct phasor *tables, struct phasor *work);

/* Transforms the first `length` phasors of `work`, in place and without scaling. */
void fft_run(const struct fft *fft, struct phasor *work);
