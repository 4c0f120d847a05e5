#include "repository/storage/state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/pages.h"
#include "base/path.h"
#include "repository/storage/disk.h"
#include "serving/model.h"

#define FORMAT_PREFIX "inferd state "
#define FORMAT_LINE FORMAT_PREFIX "1\n"

enum { CRC_BYTES = 4, MAX_FORMAT_BYTES = 4096 };

struct state {
    const char *path;
    int root, lock, models;
};

/* Durable writing. These leave the cause in errno. */

static bool write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t written = write(fd, data, size);
        if (written < 0 && errno != EINTR)
            return false;
        data += MAX(written, 0);
        size -= (size_t)MAX(written, 0);
    }
    return true;
}

static int create_file(int folder, const char *name)
{
    return openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
}

static bool write_file(int folder, const char *name, const void *data, size_t size)
{
    int fd = create_file(folder, name);
    if (fd < 0)
        return false;
    bool ok = write_all(fd, data, size) && fsync(fd) == 0;
    int cause = errno;
    close(fd);
    if (!ok)
        unlinkat(folder, name, 0);
    errno = cause;
    return ok;
}

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* The parent is synced even if the folder was there, as a crash may have come between the two. */
static int make_folder(int parent, const char *name)
{
    bool exists = mkdirat(parent, name, 0700) == 0 || errno == EEXIST;
    return exists && fsync(parent) == 0 ? open_folder(parent, name) : -1;
}

static bool fail_to_write(const struct state *state, struct error *err)
{
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return fail(err, is_full ? ERR_EXHAUSTED : ERR_UNAVAILABLE,
                "cannot write to the state folder %s: %m", state->path);
}

static bool list_below(const struct state *state, const char *first, const char *second,
                       struct arena *arena, struct listing *listing, struct error *err)
{
    struct disk_folder disk = disk_folder(state->path);
    const char *path = path_join(arena, first, second);
    return path ? disk.folder.list(&disk.folder, path, arena, listing, err) : fail_memory(err);
}

static bool check_format(const struct state *state, struct error *err)
{
    struct blob *file = read_file_at(state->root, "format", MAX_FORMAT_BYTES, err);
    if (!file)
        return wrap(err, "cannot read %s/format", state->path);
    char line[32];
    (void)snprintf(line, sizeof line, "%.*s", (int)MIN(file->size, sizeof line),
                   (const char *)file->data);
    blob_unref(file);
    if (strcmp(line, FORMAT_LINE) == 0)
        return true;
    line[strcspn(line, "\n")] = '\0';
    size_t prefix = strlen(FORMAT_PREFIX);
    if (strncmp(line, FORMAT_PREFIX, prefix) == 0 && model_parse_version(line + prefix) > 1)
        return fail(err, ERR_PRECONDITION,
                    "the state folder %s has format %s, from a newer inferd; this one reads "
                    "format 1",
                    state->path, line + prefix);
    return fail(err, ERR_PRECONDITION, "%s/format is not that of a state folder", state->path);
}

/* Refuses a folder that holds other files, so that clean-up never deletes someone else's. */
static bool check_unused(const struct state *state, struct error *err)
{
    struct arena arena = {0};
    struct listing listing;
    bool ok = list_below(state, "", "", &arena, &listing, err);
    for (size_t i = 0; ok && i < listing.count; i++) {
        const char *name = listing.items[i].name;
        ok = strcmp(name, "lock") == 0 || strcmp(name, "format.new") == 0 ||
             strcmp(name, "lost+found") == 0 ||
             fail(err, ERR_PRECONDITION, "%s is neither empty nor a state folder: it holds \"%s\"",
                  state->path, name);
    }
    arena_free(&arena);
    return ok;
}

static bool take_lock(struct state *state, struct error *err)
{
    state->lock = openat(state->root, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (state->lock >= 0 && flock(state->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno != EWOULDBLOCK)
        return fail_to_write(state, err);
    return fail(err, ERR_PRECONDITION, "another inferd is using the state folder %s", state->path);
}

static bool write_format(const struct state *state)
{
    /* A sandbox may hide the parent, but then someone else made the folder. */
    int parent = open_folder(state->root, "..");
    if (parent >= 0) {
        fsync(parent);
        close(parent);
    }
    return write_file(state->root, "format.new", FORMAT_LINE, strlen(FORMAT_LINE)) &&
           renameat(state->root, "format.new", state->root, "format") == 0 &&
           fsync(state->root) == 0;
}

static bool prepare(struct state *state, struct error *err)
{
    if ((mkdir(state->path, 0700) != 0 && errno != EEXIST) ||
        (state->root = open_folder(AT_FDCWD, state->path)) < 0)
        return fail(err, ERR_UNAVAILABLE, "cannot open the state folder %s: %m", state->path);
    bool is_new = faccessat(state->root, "format", F_OK, 0) != 0;
    if (!(is_new ? check_unused(state, err) : check_format(state, err)) || !take_lock(state, err))
        return false;
    if (is_new && !write_format(state))
        return fail_to_write(state, err);
    state->models = make_folder(state->root, "models");
    return state->models >= 0 || fail_to_write(state, err);
}

struct state *state_open(const char *path, struct error *err)
{
    struct state *state = malloc(sizeof *state);
    if (state)
        *state = (struct state){.path = path, .root = -1, .lock = -1, .models = -1};
    if (state ? prepare(state, err) : fail_memory(err))
        return state;
    state_close(state);
    return NULL;
}

void state_close(struct state *state)
{
    if (!state)
        return;
    const int descriptors[] = {state->models, state->lock, state->root};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    free(state);
}

bool state_list(struct state *state, struct arena *arena, struct listing *names, struct error *err)
{
    return list_below(state, "models", "", arena, names, err);
}

/* Records */

/* The path of a model's file, from the folder of models. */
struct file_path {
    char chars[NAME_MAX * 2 + 2];
};

static struct file_path named_file(const char *model, const char *file)
{
    struct file_path path;
    (void)snprintf(path.chars, sizeof path.chars, "%s/%s", model, file);
    return path;
}

static struct file_path numbered_file(const char *model, uint64_t number)
{
    struct file_path path;
    (void)snprintf(path.chars, sizeof path.chars, "%s/%" PRIu64, model, number);
    return path;
}

bool record_is_empty(const Inferd__State__Record *record)
{
    return inferd__state__record__get_packed_size(record) == 0;
}

static bool names_file(const Inferd__State__Record *record, uint64_t number)
{
    for (size_t i = 0; record && i < record->n_stored; i++)
        for (size_t j = 0; j < record->stored[i]->n_files; j++)
            if (record->stored[i]->files[j]->number == number)
                return true;
    return false;
}

/* Removes the files from number `first` up that `record`, which may be NULL, does not name, and
 * then the folder if that is empty. What it misses is found at the next start. */
static void sweep(const struct state *state, const char *name, const Inferd__State__Record *record,
                  uint64_t first)
{
    struct arena arena = {0};
    struct listing listing = {0};
    list_below(state, "models", name, &arena, &listing, IGNORE_ERROR);
    for (size_t i = 0; i < listing.count; i++) {
        uint64_t number = (uint64_t)MAX(model_parse_version(listing.items[i].name), 0);
        if (number >= first && !names_file(record, number))
            unlinkat(state->models, numbered_file(name, number).chars, 0);
    }
    unlinkat(state->models, named_file(name, "record.new").chars, 0);
    unlinkat(state->models, name, AT_REMOVEDIR);
    arena_free(&arena);
}

/* A daemon that was killed may not have synced its last change. A power loss could then bring the
 * old record back, so its files must stay until the new one is on disk. */
static void sweep_after_restart(const struct state *state, const char *name,
                                const Inferd__State__Record *record)
{
    int folder = open_folder(state->models, name);
    if (folder < 0)
        return;
    if (fsync(folder) == 0)
        sweep(state, name, record, 1);
    close(folder);
}

static void write_crc(uint8_t *out, const void *data, size_t size)
{
    uint32_t crc = checksum_of(data, size).crc;
    for (int i = 0; i < CRC_BYTES; i++)
        out[i] = (uint8_t)(crc >> (8 * i));
}

static Inferd__State__Record *decode_record(const struct blob *file, struct decoder *decoder,
                                            struct error *err)
{
    uint8_t crc[CRC_BYTES];
    size_t size = file->size > CRC_BYTES ? file->size - CRC_BYTES : 0;
    write_crc(crc, file->data, size);
    if (size > 0 && memcmp(crc, (const char *)file->data + size, CRC_BYTES) == 0)
        return decode_message(decoder, &inferd__state__record__descriptor, file->data, size, err);
    return fail_null(err, ERR_INVALID, "it is damaged");
}

Inferd__State__Record *state_read(struct state *state, const char *name, struct decoder *decoder,
                                  struct error *err)
{
    struct file_path path = named_file(name, "record");
    if (faccessat(state->models, path.chars, F_OK, 0) != 0 && errno == ENOENT) {
        sweep_after_restart(state, name, NULL);
        return fail_null(err, ERR_NOT_FOUND, "there is no record");
    }
    struct blob *file = read_file_at(state->models, path.chars, 0, err);
    Inferd__State__Record *record = file ? decode_record(file, decoder, err) : NULL;
    blob_unref(file);
    if (record) {
        sweep_after_restart(state, name, record);
        return record;
    }
    err->code = err->code == ERR_NOT_FOUND ? ERR_UNAVAILABLE : err->code;
    error_prefix(err, "cannot read %s/models/%s", state->path, path.chars);
    return NULL;
}

static bool matches(struct checksum checksum, const Inferd__State__StoredFile *file)
{
    return checksum_equal(checksum, (struct checksum){file->size, file->crc32});
}

struct change {
    const struct state *state;
    const char *name;
    int folder;
    struct folder *source;
    uint64_t next_number;
    struct error *err;
};

static bool find_free_number(struct change *change)
{
    struct arena arena = {0};
    struct listing listing;
    bool ok = list_below(change->state, "models", change->name, &arena, &listing, change->err);
    int64_t highest = 0;
    for (size_t i = 0; ok && i < listing.count; i++)
        highest = MAX(highest, model_parse_version(listing.items[i].name));
    change->next_number = ok ? (uint64_t)highest + 1 : UINT64_MAX;
    arena_free(&arena);
    return ok;
}

struct file_copy {
    const struct state *state;
    int descriptor;
    struct checksum checksum;
};

static bool copy_part(void *context, const void *part, size_t size, struct error *err)
{
    struct file_copy *copy = context;
    checksum_add(&copy->checksum, part, size);
    return write_all(copy->descriptor, part, size) || fail_to_write(copy->state, err);
}

/* What a failure leaves of the copy is for the caller to sweep. */
static bool copy_file(struct change *change, Inferd__State__StoredFile *file)
{
    struct error *err = change->err;
    const struct state *state = change->state;
    struct file source;
    if (!change->source->open(change->source, (struct file_request){.path = file->path}, &source,
                              err))
        return wrap(err, "cannot copy \"%.200s\" to the state folder", file->path);
    file->number = change->next_number++;
    struct file_copy copy = {
        state, create_file(state->models, numbered_file(change->name, file->number).chars)};
    pages_begin_dropping();
    bool ok = copy.descriptor >= 0 ? file_stream(&source, 0, source.size, copy_part, &copy, err)
                                   : fail_to_write(state, err);
    pages_end_dropping();
    if (source.has_failed)
        error_prefix(err, "cannot copy \"%.200s\" to the state folder", file->path);
    if (ok && !matches(copy.checksum, file))
        ok = fail(err, ERR_PRECONDITION, "\"%.200s\" has changed since it was loaded", file->path);
    if (ok && fsync(copy.descriptor) != 0)
        ok = fail_to_write(state, err);
    if (copy.descriptor >= 0)
        close(copy.descriptor);
    file_close(&source);
    return ok;
}

/* The rename is the instant of the change. All that the record names is on disk before it. */
static bool put_record(struct change *change, Inferd__State__Record *record)
{
    for (size_t i = 0; i < record->n_stored; i++)
        for (size_t j = 0; j < record->stored[i]->n_files; j++)
            if (!record->stored[i]->files[j]->number &&
                !copy_file(change, record->stored[i]->files[j]))
                return false;
    size_t size = inferd__state__record__get_packed_size(record);
    uint8_t *bytes = malloc(size + CRC_BYTES);
    if (!bytes)
        return fail_memory(change->err);
    inferd__state__record__pack(record, bytes);
    write_crc(bytes + size, bytes, size);
    int folder = change->folder;
    bool ok = (write_file(folder, "record.new", bytes, size + CRC_BYTES) && fsync(folder) == 0 &&
               renameat(folder, "record.new", folder, "record") == 0) ||
              fail_to_write(change->state, change->err);
    free(bytes);
    return ok;
}

bool state_write(struct state *state, const char *name, Inferd__State__Record *record,
                 struct folder *source, struct error *err)
{
    bool removing = record_is_empty(record);
    struct change change = {.state = state, .name = name, .source = source, .err = err};
    change.folder = removing ? open_folder(state->models, name) : make_folder(state->models, name);
    if (change.folder < 0)
        return (removing && errno == ENOENT) || fail_to_write(state, err);
    bool ok = find_free_number(&change);
    uint64_t first_new = change.next_number;
    if (ok && !removing)
        ok = put_record(&change, record);
    else if (ok && unlinkat(change.folder, "record", 0) != 0 && errno != ENOENT)
        ok = fail_to_write(change.state, change.err);
    if (!ok)
        sweep(state, name, NULL, first_new);
    else if (fsync(change.folder) == 0)
        sweep(state, name, record, 1);
    else /* Either record may be there after a crash, so the files of both stay. */
        ok = fail_to_write(state, err);
    close(change.folder);
    return ok;
}

static bool open_checked(int folder, const char *name, const Inferd__State__StoredFile *expected,
                         size_t max_size, struct file *file, struct error *err)
{
    struct checksum checksum;
    if (!open_file_at(folder, name, max_size, file, err))
        return false;
    if (checksum_of_file(file, &checksum, err) &&
        (matches(checksum, expected) || fail(err, ERR_INVALID, "it is damaged")))
        return true;
    file_close(file);
    return false;
}

static bool open_stored(struct folder *folder, struct file_request request, struct file *file,
                        struct error *err)
{
    const struct stored_folder *stored = CONTAINER_OF(folder, struct stored_folder, folder);
    const struct state *state = stored->state;
    for (size_t i = 0; i < stored->version->n_files; i++) {
        const Inferd__State__StoredFile *listed = stored->version->files[i];
        if (strcmp(listed->path, request.path) != 0)
            continue;
        struct file_path real = numbered_file(stored->name, listed->number);
        return open_checked(state->models, real.chars, listed, request.max_size, file, err) ||
               wrap(err, "%s/models/%s", state->path, real.chars);
    }
    return fail(err, ERR_INVALID, "it is not in the state folder");
}

struct stored_folder stored_folder(const struct state *state, const char *name,
                                   const Inferd__State__StoredVersion *version)
{
    return (struct stored_folder){{.open = open_stored}, state, name, version};
}
