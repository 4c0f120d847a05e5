/* Cuts the output of a window into patches, and stages the input of one: padded and dense, so
 * that every window in it has the same shape and no kernel sees a border. */
#pragma once

#include "ops/tuned/family.h"
#include "ops/tuned/image/image.h"

enum { STAGED_BYTES = 1 << 20 }; /* at most, for a patch */

/* A patch is some whole rows or a part of one, so its pixels are adjacent in the output. */
struct patches {
    struct image image;
    size_t channels;      /* of a staged pixel */
    size_t element_size;  /* once staged: 2 for pairs, 1 for quads */
    size_t height, width; /* of the largest patch */
    size_t down, across;  /* patches in an image */
    size_t row_step;      /* of the staged input */
    size_t staged_size;
    const uint32_t *origins; /* of each pixel's window in the staged input */
};

/* Aims for about `pixels` in each patch. The caller sets the first three members. Fails with
 * ERR_UNSUPPORTED if even one window is too large. */
bool patches_plan(struct patches *patches, size_t pixels, struct arena *arena, struct error *err);

struct patch {
    size_t image;
    size_t first_pixel;   /* in the whole output */
    size_t height, width; /* in output pixels */
    int64_t top, left;    /* where its first window starts */
    size_t rows, columns; /* of its input that are not padding */
    size_t input_pixel;   /* the first of those, in its image */
    size_t staged_at;     /* and where it goes */
    bool padded;
};

struct patch patch_at(const struct patches *patches, size_t index);

/* The offset of a tap from its window's origin. Taps are numbered in row-major order. */
static inline uint32_t tap_offset(const struct patches *patches, const struct image *image,
                                  size_t tap)
{
    return (uint32_t)(tap / image->x.kernel * image->y.dilation * patches->row_step +
                      tap % image->x.kernel * image->x.dilation * patches->channels);
}

static inline size_t patch_count(const struct patches *patches)
{
    return patches->image.batch * patches->down * patches->across;
}

/* Which channels to stage, and how. */
struct staging {
    centre_kernel *centre;
    size_t element_size;
    int32_t zero_point;
    size_t first, count; /* channels, as if each of the input's came `repeats` times */
    size_t repeats;      /* above 1, `count` is at most MOST_PANEL_COLUMNS */
};

/* Sets each byte of the padding, unless the `last` patch in the same memory has left it so. */
void patch_pad(const struct patches *patches, const struct patch *patch, const struct patch *last,
               uint8_t padding, void *staged);

/* Leaves the padding as it is. */
void patch_stage(const struct patches *patches, const struct patch *patch,
                 const struct staging *staging, const void *image, void *staged);
