/* A function of each byte, by a table that stays in registers where they can hold it. */
#include "ops/tuned/integer/kernels/pairs.h"

void KERNEL(look_up)(const struct look_up_job *whole)
{
    const struct look_up_job job = *whole; /* a copy, so stores cannot alias it */
    const struct byte_table table = byte_table_of(job.table);
    size_t at = 0;
    for (; at + VECTOR_BYTES <= job.count; at += VECTOR_BYTES)
        quads_store(job.output + at, quads_look_up(&table, quads_load(job.input + at)));
    for (; at < job.count; at++)
        job.output[at] = job.table[job.input[at]];
}
