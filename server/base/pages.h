/* Large blobs, page by page: weights that are read all the time go in huge pages, and constants
 * that are seldom read leave resident memory. */
#pragma once

#include "base/spool.h"

/* Address space from which blobs are cut one after another, so that even those smaller than a huge
 * page share some. A zeroed one is ready for use. Not for two threads at once. */
struct huge_region {
    char *next, *end;
    size_t given; /* bytes, in all */
};

/* Like blob_new. Each blob is given back by itself, and may outlive the region. */
struct blob *blob_new_huge(struct huge_region *region, size_t size);
void huge_region_free(struct huge_region *region);

/* Like blob_new and blob_copy, for a model's file or a constant. A large one gets a mapping of its
 * own, which can be paged out, and huge pages, which are quicker to fill. */
struct blob *blob_new_bulk(size_t size);
struct blob *blob_copy_bulk(const void *data, size_t size);

/* Pages a large bulk blob out to a spool. The data keeps its address and is paged in when read;
 * calling again drops those pages. Without a disk nothing changes. Safe while other threads read
 * the blob. */
void blob_page_out(struct blob *blob);

/* For a blob from which another is about to be made: pages it out if the two would be too much to
 * have in memory at once. Accepts NULL. */
void blob_make_room(struct blob *source);

/* Whether it has been paged out from the start, and no other blob has been made from it. */
bool blob_is_only_on_disk(struct blob *blob);

static inline bool blob_is_filed(const struct blob *blob)
{
    return atomic_load(&blob->place) == BLOB_FILED;
}

/* Read-only blobs that are paged out from the start: bytes that have been written to a spool, and a
 * part of such a blob. Their data is only as aligned as its offset. */
struct blob *blob_of_spool(struct spool *spool, size_t offset, size_t size, struct error *err);
struct blob *blob_part(struct blob *whole, size_t offset, size_t size, struct error *err);

/* What is read of a paged-out blob becomes resident again. So while a thread prepares a model, it
 * drops all such pages every so often, as measured by the work that it polls the checkpoint for.
 * Code that reads a large constant once, and roughly in order, thus needs little memory for it.
 *
 * These calls pair up, and may nest. */
void pages_begin_dropping(void);
void pages_end_dropping(void);

/* Counts bytes that were read, for a loop that does not poll the checkpoint. */
void pages_note_bytes(size_t bytes);
