/* The files of one model, wherever they are: on disk, in a request or in the state folder. Paths
 * are relative to the folder, and have passed path_stays_inside. */
#pragma once

#include "base/arena.h"
#include "base/file.h"

struct listed {
    const char *name;
    bool is_folder;
};

struct listing {
    struct listed *items; /* in no order, and without hidden ones */
    size_t count;
};

struct file_request {
    const char *path;
    const char *named_by; /* the path of the file that gave `path`; NULL if it was in a listing */
    size_t max_size;      /* a larger file is refused unread; 0 for no limit */
};

bool file_check_size(struct file_request request, uint64_t size, struct error *err);

struct folder {
    /* On success the caller must close `file`. The error need not repeat the path. */
    bool (*open)(struct folder *folder, struct file_request request, struct file *file,
                 struct error *err);
    /* Only where versions are looked for. "" is the folder itself. */
    bool (*list)(struct folder *folder, const char *path, struct arena *arena,
                 struct listing *listing, struct error *err);
};

/* Returns a reference to the whole of a file that is small enough for memory. */
struct blob *folder_read(struct folder *folder, struct file_request request, struct error *err);

bool listing_add(struct listing *listing, struct arena *arena, const char *name, size_t length,
                 bool is_folder, struct error *err);

/* NULL if there is none of that name. */
const struct listed *listing_find(const struct listing *listing, const char *name);

struct override_file {
    const char *path; /* such as "1/model.onnx"; not trusted */
    const void *data;
    size_t size;
};

struct memory_folder {
    struct folder folder;
    const struct override_file *files; /* borrowed */
    size_t count;
};

/* Refuses paths that would lead out of a folder. */
bool memory_folder_init(struct memory_folder *memory, const struct override_file *files,
                        size_t count, struct error *err);

/* A file's size and CRC-32. */
struct checksum {
    uint64_t size;
    uint32_t crc;
};

struct checksum checksum_of(const void *data, size_t size);
bool checksum_of_file(struct file *file, struct checksum *checksum, struct error *err);

/* Extends a checksum, which starts zeroed, by the next bytes. */
void checksum_add(struct checksum *checksum, const void *data, size_t size);

bool checksum_equal(struct checksum a, struct checksum b);
