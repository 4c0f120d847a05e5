#include "api/runtime/uploaded_files.h"

#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "base/pages.h"

enum {
    MAX_FILES = 1 << 14,
    /* A generous guess at what keeping a chunk costs beyond its bytes. */
    CHUNK_OVERHEAD_BYTES = 256,
    LEAST_STORED_BYTES = 1 << 20, /* at a time */
};

struct chunk {
    struct message message;
    struct span bytes; /* inside `message`; the data is NULL once the chunk is stored */
    size_t offset;     /* then, in the spool */
    bool starts_file;
    struct chunk *next; /* in its file */
    struct chunk *next_waiting;
};

struct uploaded_file {
    struct chunk *first, *last;
    size_t size;
    struct blob *whole; /* once it has been opened */
    struct uploaded_file *older;
};

/* Receiving */

static struct uploaded_file *find_or_add(struct uploaded_files *files, const char *path,
                                         struct error *err)
{
    struct uploaded_file *file = map_get(&files->by_path, path);
    if (file)
        return file;
    if (files->by_path.count == MAX_FILES)
        return fail_null(err, ERR_EXHAUSTED, "an upload may have at most %d files", MAX_FILES);
    file = arena_alloc(&files->arena, sizeof *file);
    const char *key = arena_string(&files->arena, path);
    if (!file || !key || !map_put(&files->by_path, key, file))
        return fail_null_memory(err);
    file->older = files->newest;
    files->newest = file;
    return file;
}

bool uploaded_files_add(struct uploaded_files *files, const char *path, struct message *message,
                        struct span bytes, struct error *err)
{
    if (!budget_take(CHUNK_OVERHEAD_BYTES, err))
        return false;
    files->charged += CHUNK_OVERHEAD_BYTES;
    struct uploaded_file *file = find_or_add(files, path, err);
    if (!file)
        return false;
    struct chunk *chunk = arena_alloc(&files->arena, sizeof *chunk);
    if (!chunk)
        return fail_memory(err);
    *chunk = (struct chunk){message_move(message), bytes, .starts_file = !file->first};
    *(file->first ? &file->last->next : &file->first) = chunk;
    *(files->first_waiting ? &files->last_waiting->next_waiting : &files->first_waiting) = chunk;
    file->last = files->last_waiting = chunk;
    file->size += bytes.size;
    files->size += bytes.size;
    files->waiting_bytes += bytes.size;
    return true;
}

/* Storing */

bool uploaded_files_need_store(const struct uploaded_files *files)
{
    return MAX(files->size, files->expected_size) >= LEAST_SPOOLED_BYTES &&
           files->waiting_bytes >= LEAST_STORED_BYTES && files->spool.failure.code == ERR_NONE;
}

void uploaded_files_store(struct uploaded_files *files)
{
    struct spool *spool = &files->spool;
    if (!spool_open(spool, MAX(files->size, files->expected_size)))
        return;
    for (; files->first_waiting; files->first_waiting = files->first_waiting->next_waiting) {
        struct chunk *chunk = files->first_waiting;
        chunk->offset = chunk->starts_file ? spool_align(spool) : spool->size;
        if (!spool_append(spool, chunk->bytes.data, chunk->bytes.size))
            return;
        files->waiting_bytes -= chunk->bytes.size;
        chunk->bytes.data = NULL;
        message_free(&chunk->message);
    }
}

/* Reading */

static bool is_stored_in_one_piece(const struct uploaded_file *file)
{
    size_t end = file->first->offset;
    for (const struct chunk *chunk = file->first; chunk; chunk = chunk->next) {
        if (chunk->bytes.data || chunk->offset != end)
            return false;
        end += chunk->bytes.size;
    }
    return true;
}

/* For a file whose chunks came in turn with another's. A failure is the spool's. */
static bool join_in_spool(struct spool *spool, const struct uploaded_file *file,
                          const struct blob *stored)
{
    for (const struct chunk *chunk = file->first; chunk; chunk = chunk->next) {
        if (!spool_append(spool, (const char *)stored->data + chunk->offset, chunk->bytes.size))
            return false;
        pages_note_bytes(chunk->bytes.size);
    }
    return true;
}

/* Each chunk is freed once it is copied, so that the file is not in memory twice. */
static struct blob *join_in_memory(struct uploaded_files *files, const struct uploaded_file *file,
                                   const struct blob *stored, struct error *err)
{
    struct blob *whole = blob_new(file->size);
    if (!whole)
        return fail_null_memory(err);
    void *end = whole->data;
    for (struct chunk *chunk = file->first; chunk; chunk = chunk->next) {
        const bool is_stored = stored && !chunk->bytes.data;
        end = mempcpy(end, is_stored ? (uint8_t *)stored->data + chunk->offset : chunk->bytes.data,
                      chunk->bytes.size);
        pages_note_bytes(is_stored ? chunk->bytes.size : 0);
        message_free(&chunk->message);
    }
    budget_add(file->size);
    files->charged += file->size;
    return whole;
}

static struct blob *join(struct uploaded_files *files, const struct uploaded_file *file,
                         struct error *err)
{
    struct spool *spool = &files->spool;
    if (!spool->is_open)
        return join_in_memory(files, file, NULL, err);
    if (is_stored_in_one_piece(file))
        return blob_of_spool(spool, file->first->offset, file->size, err);
    struct blob *stored = blob_of_spool(spool, 0, spool->size, err);
    if (!stored)
        return NULL;
    /* Unless the spool has failed, it has every chunk. */
    const size_t start = spool_align(spool);
    struct blob *whole = spool->failure.code == ERR_NONE && join_in_spool(spool, file, stored)
                             ? blob_of_spool(spool, start, file->size, err)
                             : join_in_memory(files, file, stored, err);
    blob_unref(stored);
    return whole;
}

static bool open_uploaded(struct folder *folder, struct file_request request, struct file *opened,
                          struct error *err)
{
    struct uploaded_files *files = CONTAINER_OF(folder, struct uploaded_files, folder);
    struct uploaded_file *file = map_get(&files->by_path, request.path);
    if (!file)
        return fail(err, ERR_INVALID, "the model needs the file \"%s\", which was not uploaded",
                    request.path);
    if (!file_check_size(request, file->size, err))
        return false;
    if (!file->whole)
        file->whole = join(files, file, err);
    if (file->whole)
        *opened = file_of_blob(blob_ref(file->whole));
    return file->whole != NULL;
}

struct folder *uploaded_files_finish(struct uploaded_files *files)
{
    if (files->spool.is_open)
        uploaded_files_store(files);
    files->folder.open = open_uploaded;
    return &files->folder;
}

void uploaded_files_free(struct uploaded_files *files)
{
    for (struct chunk *chunk = files->first_waiting; chunk; chunk = chunk->next_waiting)
        message_free(&chunk->message);
    for (struct uploaded_file *file = files->newest; file; file = file->older)
        blob_unref(file->whole);
    spool_close(&files->spool);
    budget_release(files->charged);
    map_free(&files->by_path);
    arena_free(&files->arena);
    *files = (struct uploaded_files){0};
}
