#include "base/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/checked.h"

/* What stays free on the disk, as a share of it or in bytes, whichever is less. */
enum { SPARED_SHARE = 10, SPARED_BYTES = 1 << 30 };

static const char *second_folder;

void spool_set_second_folder(const char *path)
{
    second_folder = path;
}

/* A file on tmpfs would save no memory, and one past RLIMIT_FSIZE would raise SIGXFSZ. */
static bool check_room(const struct spool *spool, size_t more, struct error *err)
{
    struct statfs disk;
    struct rlimit limit;
    if (fstatfs(spool->descriptor, &disk) != 0 || getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return fail(err, ERR_UNAVAILABLE, "%m");
    if (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC)
        return fail(err, ERR_EXHAUSTED, "it is in memory");
    if (spool->size + more > limit.rlim_cur)
        return fail(err, ERR_EXHAUSTED, "the limit on a file's size is too low (ulimit -f)");
    const uint64_t block = (uint64_t)disk.f_bsize;
    const uint64_t spared = MIN(disk.f_blocks * block / SPARED_SHARE, SPARED_BYTES);
    return disk.f_bavail * block >= more + spared ||
           fail(err, ERR_EXHAUSTED, "the disk is too full");
}

/* NFS cannot make a file without a name, nor can a container's overlayfs on older kernels. */
static int open_nameless(const char *folder)
{
    int descriptor = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    char path[PATH_MAX];
    if (descriptor >= 0 || errno != EOPNOTSUPP ||
        snprintf(path, sizeof path, "%s/inferd-XXXXXX", folder) >= (int)sizeof path)
        return descriptor;
    descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

static bool open_in(struct spool *spool, const char *folder, size_t expected, struct error *err)
{
    spool->descriptor = open_nameless(folder);
    if (spool->descriptor < 0)
        return fail(err, ERR_UNAVAILABLE, "%.300s: %m", folder);
    spool->is_open = check_room(spool, expected, err);
    if (spool->is_open)
        return true;
    close(spool->descriptor);
    return wrap(err, "%.300s", folder);
}

bool spool_open(struct spool *spool, size_t expected)
{
    if (spool->is_open || spool->failure.code != ERR_NONE)
        return spool->failure.code == ERR_NONE;
    const char *folder = secure_getenv("TMPDIR");
    struct error first, second;
    if (open_in(spool, folder && *folder ? folder : "/var/tmp", expected, &first))
        return true;
    if (!second_folder)
        return fail(&spool->failure, first.code, "%s", first.message);
    return open_in(spool, second_folder, expected, &second) ||
           fail(&spool->failure, first.code, "%s; %s", first.message, second.message);
}

bool spool_append(struct spool *spool, const void *data, size_t size)
{
    if (!spool_open(spool, size) || !check_room(spool, size, &spool->failure))
        return false;
    for (size_t done = 0; done < size;) {
        const ssize_t written = pwrite(spool->descriptor, (const char *)data + done, size - done,
                                       (off_t)(spool->size + done));
        if (written < 0 && errno != EINTR)
            return fail(&spool->failure, ERR_EXHAUSTED, "%m");
        done += (size_t)MAX(written, 0);
    }
    spool->size += size;
    return true;
}

size_t spool_align(struct spool *spool)
{
    spool->size = round_up(spool->size, CACHE_LINE);
    return spool->size;
}

void spool_close(struct spool *spool)
{
    if (spool->is_open)
        close(spool->descriptor);
    blob_unref(spool->window);
    *spool = (struct spool){0};
}
