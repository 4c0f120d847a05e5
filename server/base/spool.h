/* A nameless file on disk that only this process can reach. It holds what would otherwise stay in
 * memory. The kernel frees it once it is neither open nor mapped, however the process ends. */
#pragma once

#include "base/blob.h"
#include "base/error.h"

enum {
    LEAST_SPOOLED_BYTES = 4 << 20, /* a smaller model or upload is read in memory */
    LEAST_WARNED_BYTES = 16 << 20, /* a smaller one can do without a disk */
};

/* A zeroed one is closed. Not for two threads at once, nor for the loop. */
struct spool {
    bool is_open;
    int descriptor;
    size_t size;          /* where the next bytes go */
    struct error failure; /* why it takes no more; ERR_NONE while it does */

    /* For blob_of_spool. */
    struct blob *window;
    size_t window_offset;
};

/* Spools go in $TMPDIR, or /var/tmp if that is not set. Where that offers no disk they go in this
 * folder, which is borrowed and may be NULL. Set it before any thread starts. */
void spool_set_second_folder(const char *path);

/* Opens it, unless it is open, on a disk with room for `expected` bytes. False once it has failed.
 */
bool spool_open(struct spool *spool, size_t expected);

/* Fails before the disk is quite full. What was written earlier can still be read. */
bool spool_append(struct spool *spool, const void *data, size_t size);

/* Skips to a multiple of CACHE_LINE, and returns that offset. */
size_t spool_align(struct spool *spool);

/* Leaves it zeroed. Blobs of it stay valid. If there are none this frees the disk, which is slow.
 */
void spool_close(struct spool *spool);
