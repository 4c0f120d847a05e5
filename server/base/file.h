/* A file of a model, read by ranges. Tensors become blobs that lie in a spool, so a model need
 * never be resident as a whole. A file that others can write is only ever read, and never mapped.
 */
#pragma once

#include <sys/stat.h>

#include "base/spool.h"

struct file {
    size_t size;
    const uint8_t *data; /* all of it, in memory or in a spool; NULL while it is only open */
    struct spool *spool; /* optional, and borrowed: where copies of its ranges go */
    bool has_failed;     /* a read has, through no fault of its content */

    /* Private. */
    struct blob *blob; /* owns `data`, unless that is borrowed */
    int descriptor;
    struct timespec modified, changed;
};

/* The first borrows its bytes. The others take over the reference, and the descriptor. */
struct file file_of_bytes(const void *data, size_t size);
struct file file_of_blob(struct blob *blob);
struct file file_of_descriptor(int descriptor, const struct stat *status);

/* Blobs of its ranges stay valid. */
void file_close(struct file *file);

/* In all that follows a range must lie inside the file. Reading fails with ERR_UNAVAILABLE if the
 * file has changed since it was opened, so what has been read is always of one version. */

bool file_read(struct file *file, size_t offset, size_t size, void *into, struct error *err);

/* Gives `take` a range in order, in parts that fit the cache. */
typedef bool part_taker(void *context, const void *part, size_t size, struct error *err);
bool file_stream(struct file *file, size_t offset, size_t size, part_taker *take, void *context,
                 struct error *err);

/* A copy of a range, in the file's spool if that has room and otherwise in memory. */
struct blob *file_copy_range(struct file *file, size_t offset, size_t size, struct error *err);

/* The same, but a range that lies in a spool already at a multiple of `alignment` is not copied. */
struct blob *file_range(struct file *file, size_t offset, size_t size, size_t alignment,
                        struct error *err);

/* Sets `data`, for a format that is read out of order. It also frees the descriptor. */
bool file_load(struct file *file, struct error *err);
