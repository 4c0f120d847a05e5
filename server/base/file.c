#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/pages.h"

enum {
    PART_BYTES = 256 << 10,
    LEAST_SPOOLED_RANGE = 4 << 10, /* a smaller one would be resident for its neighbours' sake */
};

struct file file_of_bytes(const void *data, size_t size)
{
    return (struct file){.size = size, .data = size ? data : "", .descriptor = -1};
}

struct file file_of_blob(struct blob *blob)
{
    return (struct file){.size = blob->size, .data = blob->data, .blob = blob, .descriptor = -1};
}

struct file file_of_descriptor(int descriptor, const struct stat *status)
{
    return (struct file){.size = (size_t)status->st_size,
                         .descriptor = descriptor,
                         .modified = status->st_mtim,
                         .changed = status->st_ctim};
}

void file_close(struct file *file)
{
    if (!file->data)
        close(file->descriptor);
    blob_unref(file->blob);
    *file = file_of_bytes(NULL, 0);
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool read_unchanged(const struct file *file, size_t offset, size_t size, char *into,
                           struct error *err)
{
    size_t done = 0;
    while (done < size) {
        const ssize_t got =
            pread(file->descriptor, into + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return fail(err, ERR_UNAVAILABLE, "%m");
        if (got == 0)
            break;
        done += (size_t)MAX(got, 0);
    }
    struct stat now;
    if (fstat(file->descriptor, &now) != 0)
        return fail(err, ERR_UNAVAILABLE, "%m");
    return (done == size && (size_t)now.st_size == file->size &&
            same_time(now.st_mtim, file->modified) && same_time(now.st_ctim, file->changed)) ||
           fail(err, ERR_UNAVAILABLE, "it changed while it was read");
}

bool file_read(struct file *file, size_t offset, size_t size, void *into, struct error *err)
{
    if (!file->data) {
        const bool ok = read_unchanged(file, offset, size, into, err);
        file->has_failed |= !ok;
        return ok;
    }
    for (size_t done = 0; done < size; done += PART_BYTES) {
        const size_t part = MIN(size - done, PART_BYTES);
        memcpy((char *)into + done, file->data + offset + done, part);
        pages_note_bytes(part);
    }
    return true;
}

bool file_stream(struct file *file, size_t offset, size_t size, part_taker *take, void *context,
                 struct error *err)
{
    void *buffer = file->data ? NULL : malloc(MIN(size, PART_BYTES) + 1);
    bool ok = file->data || buffer || fail_memory(err);
    for (size_t done = 0; ok && done < size; done += PART_BYTES) {
        const size_t part = MIN(size - done, PART_BYTES);
        if (buffer) {
            ok = file_read(file, offset + done, part, buffer, err) &&
                 take(context, buffer, part, err);
        } else {
            ok = take(context, file->data + offset + done, part, err);
            pages_note_bytes(part);
        }
    }
    free(buffer);
    return ok;
}

static bool append(void *spool, const void *part, size_t size, struct error *err)
{
    (void)err; /* the spool keeps its own */
    return spool_append(spool, part, size);
}

struct blob *file_copy_range(struct file *file, size_t offset, size_t size, struct error *err)
{
    struct spool *spool = file->spool;
    if (spool && size >= LEAST_SPOOLED_RANGE && spool_open(spool, file->size)) {
        const size_t start = spool_align(spool);
        if (file_stream(file, offset, size, append, spool, err))
            return blob_of_spool(spool, start, size, err);
        if (spool->failure.code == ERR_NONE)
            return NULL;
    }
    struct blob *blob = blob_new_bulk(size);
    if (blob ? file_read(file, offset, size, blob->data, err) : fail_memory(err))
        return blob;
    blob_unref(blob);
    return NULL;
}

struct blob *file_range(struct file *file, size_t offset, size_t size, size_t alignment,
                        struct error *err)
{
    if (file->blob && blob_is_filed(file->blob) && size >= LEAST_SPOOLED_RANGE &&
        (uintptr_t)(file->data + offset) % alignment == 0)
        return blob_part(file->blob, offset, size, err);
    return file_copy_range(file, offset, size, err);
}

bool file_load(struct file *file, struct error *err)
{
    if (file->data)
        return true;
    file->blob = file_copy_range(file, 0, file->size, err);
    if (!file->blob)
        return false;
    close(file->descriptor);
    file->data = file->blob->data;
    return true;
}
