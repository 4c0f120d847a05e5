#include "repository/storage/folder.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "base/checked.h"
#include "base/path.h"

enum { MAX_MEMORY_FILES = 1 << 12 };

bool file_check_size(struct file_request request, uint64_t size, struct error *err)
{
    return !request.max_size || size <= request.max_size ||
           fail(err, ERR_INVALID, "it has %" PRIu64 " bytes; the limit is %zu", size,
                request.max_size);
}

struct blob *folder_read(struct folder *folder, struct file_request request, struct error *err)
{
    struct file file;
    if (!folder->open(folder, request, &file, err))
        return NULL;
    struct blob *blob = file_copy_range(&file, 0, file.size, err);
    file_close(&file);
    return blob;
}

bool listing_add(struct listing *listing, struct arena *arena, const char *name, size_t length,
                 bool is_folder, struct error *err)
{
    struct listed *items = arena_grow(arena, listing->items, listing->count, sizeof *items);
    const char *copy = arena_printf(arena, "%.*s", (int)length, name);
    if (!items || !copy)
        return fail_memory(err);
    items[listing->count++] = (struct listed){copy, is_folder};
    listing->items = items;
    return true;
}

const struct listed *listing_find(const struct listing *listing, const char *name)
{
    for (size_t i = 0; i < listing->count; i++)
        if (strcmp(listing->items[i].name, name) == 0)
            return &listing->items[i];
    return NULL;
}

static const char *skip_dots(const char *path)
{
    while (strncmp(path, "./", 2) == 0)
        path += 2;
    return path;
}

/* As a file system would have it, "1/./weights" is "1/weights". */
static bool same_path(const char *a, const char *b)
{
    for (;;) {
        a = skip_dots(a);
        b = skip_dots(b);
        size_t length = strcspn(a, "/");
        if (strncmp(a, b, length + 1) != 0)
            return false;
        if (!a[length])
            return true;
        a += length + 1;
        b += length + 1;
    }
}

static bool open_memory(struct folder *folder, struct file_request request, struct file *file,
                        struct error *err)
{
    const struct memory_folder *memory = CONTAINER_OF(folder, struct memory_folder, folder);
    for (size_t i = memory->count; i-- > 0;) {
        const struct override_file *sent = &memory->files[i];
        if (!same_path(sent->path, request.path))
            continue;
        if (!file_check_size(request, sent->size, err))
            return false;
        *file = file_of_bytes(sent->data, sent->size);
        return true;
    }
    return fail(err, ERR_INVALID, "it did not come with the request");
}

static bool list_memory(struct folder *folder, const char *path, struct arena *arena,
                        struct listing *listing, struct error *err)
{
    const struct memory_folder *memory = CONTAINER_OF(folder, struct memory_folder, folder);
    size_t prefix = strlen(path);
    *listing = (struct listing){0};
    for (size_t i = 0; i < memory->count; i++) {
        const char *name = skip_dots(memory->files[i].path);
        if (strncmp(name, path, prefix) != 0 || (prefix && name[prefix] != '/'))
            continue;
        name += prefix + (prefix > 0);
        size_t length = strcspn(name, "/");
        if (!listing_add(listing, arena, name, length, name[length] == '/', err))
            return false;
        const struct listed *added = &listing->items[listing->count - 1];
        listing->count -= *name == '.' || listing_find(listing, added->name) != added;
    }
    return true;
}

bool memory_folder_init(struct memory_folder *memory, const struct override_file *files,
                        size_t count, struct error *err)
{
    *memory = (struct memory_folder){{open_memory, list_memory}, files, count};
    if (count > MAX_MEMORY_FILES)
        return fail(err, ERR_EXHAUSTED, "a request may bring at most %d files", MAX_MEMORY_FILES);
    for (size_t i = 0; i < count; i++)
        if (!*files[i].path || !path_stays_inside(files[i].path))
            return fail(err, ERR_INVALID,
                        "a file must be inside the model's folder, but its path is \"%.200s\"",
                        files[i].path);
    return true;
}

struct checksum checksum_of(const void *data, size_t size)
{
    return (struct checksum){size, (uint32_t)crc32_z(0, data, size)};
}

void checksum_add(struct checksum *checksum, const void *data, size_t size)
{
    checksum->size += size;
    checksum->crc = (uint32_t)crc32_z(checksum->crc, data, size);
}

static bool add_part(void *checksum, const void *part, size_t size, struct error *err)
{
    (void)err;
    checksum_add(checksum, part, size);
    return true;
}

bool checksum_of_file(struct file *file, struct checksum *checksum, struct error *err)
{
    *checksum = (struct checksum){0};
    return file_stream(file, 0, file->size, add_part, checksum, err);
}

bool checksum_equal(struct checksum a, struct checksum b)
{
    return a.size == b.size && a.crc == b.crc;
}
