/* A model's folder in a repository, where files may change at any moment and links lead anywhere.
 */
#pragma once

#include "repository/storage/folder.h"
#include "repository/storage/watch.h"

struct disk_folder {
    struct folder folder;
    const char *path;
    const char *model_file; /* of the version that is being read, relative to `path`; or "" */
    bool refuse_holes;
    /* Optional: gets each path that is tried. One that has changed since `settled_at`, by
     * clock_now(), is refused, and marks the watch as unsettled. */
    struct watch *watch;
    int64_t settled_at;
};

struct disk_folder disk_folder(const char *path);

/* A regular file, to be closed by the caller, or the whole of one. `max_size` is as in a
 * file_request. */
bool open_file_at(int folder, const char *name, size_t max_size, struct file *file,
                  struct error *err);
struct blob *read_file_at(int folder, const char *name, size_t max_size, struct error *err);
