#include "repository/storage/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/path.h"
#include "repository/storage/settle.h"

enum { MAX_LINKS = 40 };

/* Adds a path to the watch before it is read, so later changes are seen. Returns the full path. */
static const char *watched_path(const struct disk_folder *disk, const char *relative,
                                struct arena *scratch, struct error *err)
{
    struct watch *watch = disk->watch;
    const char *path = path_join(scratch, disk->path, relative);
    struct stamp stamp = path && watch ? stamp_of(path) : (struct stamp){0};
    if (!path || (watch && !watch_add(watch, path, stamp)))
        return fail_null_memory(err);
    if (watch && stamp_changed_within(stamp, clock_now() - disk->settled_at)) {
        watch->unsettled = true;
        return fail_null(err, ERR_UNAVAILABLE, "it is still being written");
    }
    return path;
}

/* Reading */

static bool fail_from_errno(struct error *err)
{
    bool is_absent = errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == EPERM ||
                     errno == ELOOP || errno == ENAMETOOLONG;
    return fail(err, is_absent ? ERR_NOT_FOUND : ERR_UNAVAILABLE, "%m");
}

static bool open_regular(int folder, struct file_request request, int flags, bool refuse_holes,
                         struct file *file, struct error *err)
{
    struct stat status;
    /* A FIFO must not block. */
    int fd = openat(folder, request.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);
    bool ok = (fd >= 0 && fstat(fd, &status) == 0) || fail_from_errno(err);
    ok = ok && (S_ISREG(status.st_mode) || fail(err, ERR_INVALID, "it is not a regular file"));
    ok = ok && file_check_size(request, (uint64_t)status.st_size, err);
    if (ok && refuse_holes && file_has_holes(fd, status.st_size))
        ok = fail(err, ERR_UNAVAILABLE,
                  "it has holes, as an unfinished download does; if it is complete, copy it with "
                  "cp --sparse=never or use --allow-sparse-files");
    if (ok)
        *file = file_of_descriptor(fd, &status);
    else if (fd >= 0)
        close(fd);
    return ok;
}

bool open_file_at(int folder, const char *name, size_t max_size, struct file *file,
                  struct error *err)
{
    const struct file_request request = {.path = name, .max_size = max_size};
    return open_regular(folder, request, 0, false, file, err);
}

struct blob *read_file_at(int folder, const char *name, size_t max_size, struct error *err)
{
    struct file file;
    if (!open_file_at(folder, name, max_size, &file, err))
        return NULL;
    struct blob *blob = file_copy_range(&file, 0, file.size, err);
    file_close(&file);
    return blob;
}

/* Links. Folders are compared by identity and never by canonical path, which does not exist for
 * a mount that is reached through /proc/PID/root. */

/* Where a file really is: an open folder, and a name in it that is no link. */
struct location {
    int folder;
    char name[PATH_MAX];
};

static void location_close(struct location *location)
{
    if (location->folder >= 0)
        close(location->folder);
    location->folder = -1;
}

/* Moves to the folder that `path` is in, relative to the present one. */
static bool step_to(struct location *location, char *path)
{
    char *name = (char *)path_name(path);
    memcpy(location->name, name, strlen(name) + 1);
    *name = '\0';
    int folder = openat(location->folder, *path ? path : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    location_close(location);
    location->folder = folder;
    return folder >= 0;
}

static bool locate(const char *path, struct location *location, struct error *err)
{
    char target[PATH_MAX];
    location->folder = AT_FDCWD;
    ssize_t length = (ssize_t)strnlen(path, sizeof target);
    memcpy(target, path, (size_t)length);
    for (int links = 0; links < MAX_LINKS && (size_t)length < sizeof target; links++) {
        target[length] = '\0';
        if (!step_to(location, target))
            return fail_from_errno(err);
        length = readlinkat(location->folder, location->name, target, sizeof target);
        if (length < 0)
            return true;
    }
    location_close(location);
    return fail(err, ERR_INVALID, "its path is too long, or its links go round in a circle");
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_within(int folder, const char *root_path)
{
    struct stat root;
    struct stat here;
    if (stat(root_path, &root) != 0 || fstat(folder, &here) != 0)
        return false;
    char up[PATH_MAX];
    for (size_t length = 0; !same_file(&here, &root); length += strlen("../")) {
        struct stat below = here;
        if (length + sizeof "../" > sizeof up)
            return false;
        memcpy(up + length, "../", sizeof "../");
        if (fstatat(folder, up, &here, 0) != 0 || same_file(&here, &below))
            return false;
    }
    return true;
}

static bool is_beside(int folder, const char *path)
{
    struct location other;
    struct stat a;
    struct stat b;
    bool beside = locate(path, &other, IGNORE_ERROR) && fstat(folder, &a) == 0 &&
                  fstat(other.folder, &b) == 0 && same_file(&a, &b) &&
                  faccessat(other.folder, other.name, F_OK, 0) == 0;
    location_close(&other);
    return beside;
}

/* Opens a file that the model or its config names. After following links, it must be inside the
 * model's folder, in a version folder that holds the model file, or beside the file that names it.
 * A version link that merely leads to an ancestor of the model file, such as /, is not trusted. */
static bool open_named(const struct disk_folder *disk, const char *path,
                       struct file_request request, struct arena *scratch, struct file *opened,
                       struct error *err)
{
    const char *relative = request.path;
    const char *first = arena_printf(scratch, "%.*s", (int)strcspn(relative, "/"), relative);
    bool in_version = first && *first && !first[strspn(first, "0123456789")];
    const char *version = path_join(scratch, disk->path, in_version ? first : "");
    const char *namer = path_join(scratch, disk->path, request.named_by);
    const char *home = path_join(scratch, disk->path, path_folder(scratch, disk->model_file));
    struct location file;
    if (!(first && version && namer && home ? locate(path, &file, err) : fail_memory(err)))
        return false;
    bool ok = false;
    request.path = file.name;
    if (is_within(file.folder, disk->path) ||
        (is_within(file.folder, version) && is_within(file.folder, home)) ||
        is_beside(file.folder, namer))
        ok = open_regular(file.folder, request, O_NOFOLLOW, disk->refuse_holes, opened, err);
    else
        error_set(err, ERR_INVALID, "a link leads it out of the model's folder");
    location_close(&file);
    return ok;
}

static bool open_disk(struct folder *folder, struct file_request request, struct file *file,
                      struct error *err)
{
    const struct disk_folder *disk = CONTAINER_OF(folder, struct disk_folder, folder);
    struct arena scratch = {0};
    const char *path = watched_path(disk, request.path, &scratch, err);
    bool ok = false;
    if (path && request.named_by) {
        ok = open_named(disk, path, request, &scratch, file, err);
    } else if (path) {
        request.path = path;
        ok = open_regular(AT_FDCWD, request, 0, disk->refuse_holes, file, err);
    }
    arena_free(&scratch);
    return ok;
}

static bool leads_to_folder(DIR *folder, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

static bool list_disk(struct folder *folder, const char *relative, struct arena *arena,
                      struct listing *listing, struct error *err)
{
    *listing = (struct listing){0};
    const struct disk_folder *disk = CONTAINER_OF(folder, struct disk_folder, folder);
    const char *path = watched_path(disk, relative, arena, err);
    if (!path)
        return false;
    DIR *stream = opendir(path);
    bool ok = stream || fail_from_errno(err);
    while (ok) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry) {
            ok = errno == 0 || fail_from_errno(err);
            break;
        }
        if (entry->d_name[0] != '.')
            ok = listing_add(listing, arena, entry->d_name, strlen(entry->d_name),
                             leads_to_folder(stream, entry), err);
    }
    if (stream)
        closedir(stream);
    return ok || wrap(err, "cannot read %s", path);
}

struct disk_folder disk_folder(const char *path)
{
    return (struct disk_folder){.folder = {open_disk, list_disk}, .path = path, .model_file = ""};
}
