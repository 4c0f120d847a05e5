#include "base/pages.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/checked.h"

enum {
    HUGE_PAGE = 2 << 20,
    REGION_BYTES = 64 << 20,
    LEAST_HUGE_BYTES = 32 << 10,
    /* A model's first weights take plain memory, so that a small one wastes no huge page. */
    PLAIN_BYTES = 1 << 20,

    LEAST_FILED_BYTES = 64 << 10,
    /* Each file splits a mapping in three, and Linux allows a process 65,530 by default. */
    MOST_FILES = 8192,
    /* A blob this large is worth paging out before it is read, and dropping while it is. */
    LARGE_BYTES = 4 << 20,
    WINDOW_BYTES = 64 << 20, /* the least of a spool that is mapped at once */
    /* Pages are dropped after reading this share of all that is mapped. That bounds both the cost
     * of visiting every mapping, and how often a reader with a stride meets the same page fault. */
    READ_SHARE = 64,
};

/* A large, read-only mapping of a spool. */
struct mapping {
    void *start;
    size_t size;
    LIST_ENTRY(mapping) link;
};

static struct {
    pthread_mutex_t lock; /* keeps a listed mapping from being unmapped */
    LIST_HEAD(, mapping) list;
    atomic_size_t bytes;
} mappings = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct {
    unsigned depth;    /* of calls to pages_begin_dropping */
    size_t read_bytes; /* since this thread last dropped pages */
    bool has_read;     /* a paged-out blob, since the outermost call */
} dropping;

static atomic_size_t file_count;

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static char *map_anonymous(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void huge_region_free(struct huge_region *region)
{
    if (region->next != region->end)
        munmap(region->next, (size_t)(region->end - region->next));
    region->next = region->end = NULL;
}

static bool renew(struct huge_region *region, size_t least)
{
    const size_t size = round_up(MAX(least, REGION_BYTES), HUGE_PAGE);
    char *mapping = map_anonymous(size + HUGE_PAGE);
    if (mapping == MAP_FAILED)
        return false;
    const size_t skipped = -(uintptr_t)mapping % HUGE_PAGE;
    if (skipped)
        munmap(mapping, skipped);
    huge_region_free(region);
    region->next = mapping + skipped;
    region->end = mapping + size + HUGE_PAGE;
    (void)madvise(region->next, size, MADV_HUGEPAGE); /* without them it is only slower */
    return true;
}

static void list_mapping(struct mapping *mapping, void *start, size_t size)
{
    *mapping = (struct mapping){start, size};
    pthread_mutex_lock(&mappings.lock);
    LIST_INSERT_HEAD(&mappings.list, mapping, link);
    pthread_mutex_unlock(&mappings.lock);
    atomic_fetch_add(&mappings.bytes, size);
}

static void unlist_mapping(struct mapping *mapping)
{
    pthread_mutex_lock(&mappings.lock);
    LIST_REMOVE(mapping, link);
    pthread_mutex_unlock(&mappings.lock);
    atomic_fetch_sub(&mappings.bytes, mapping->size);
}

static size_t mapped_span(size_t size)
{
    return round_up(CACHE_LINE + size, page_size());
}

static void unmap(struct blob *blob)
{
    if (blob_is_filed(blob)) {
        atomic_fetch_sub(&file_count, 1);
        if (blob->allocation)
            unlist_mapping(blob->allocation);
        free(blob->allocation);
    }
    munmap(blob, mapped_span(blob->size));
}

struct blob *blob_new_huge(struct huge_region *region, size_t size)
{
    region->given += size;
    if (size < LEAST_HUGE_BYTES || size > PTRDIFF_MAX / 2 || region->given <= PLAIN_BYTES)
        return blob_new(size);
    const size_t span = mapped_span(size);
    if ((!region->next || (size_t)(region->end - region->next) < span) && !renew(region, span))
        return blob_new(size);
    region->next += span;
    return blob_init(region->next - span, size, unmap);
}

struct blob *blob_new_bulk(size_t size)
{
    char *mapping = size >= LEAST_FILED_BYTES && size <= PTRDIFF_MAX / 2
                        ? map_anonymous(mapped_span(size))
                        : MAP_FAILED;
    if (mapping == MAP_FAILED)
        return blob_new(size);
    if (size >= HUGE_PAGE)
        (void)madvise(mapping, mapped_span(size), MADV_HUGEPAGE);
    struct blob *blob = blob_init(mapping, size, unmap);
    blob->allocation = NULL; /* its struct mapping, if it gets one */
    atomic_store(&blob->place, BLOB_MAPPED);
    return blob;
}

struct blob *blob_copy_bulk(const void *data, size_t size)
{
    struct blob *blob = blob_new_bulk(size);
    if (blob && size)
        memcpy(blob->data, data, size);
    return blob;
}

/* The spool lasts as long as its mapping. The mapping is read-only, so a disk that fills later
 * cannot cause a fault. */
static bool move_to_file(char *pages, size_t size)
{
    struct spool spool = {0};
    /* A fixed mapping that fails may leave a hole, so it is tried elsewhere and then moved. */
    void *mapping = spool_append(&spool, pages, size)
                        ? mmap(NULL, size, PROT_READ, MAP_SHARED, spool.descriptor, 0)
                        : MAP_FAILED;
    spool_close(&spool);
    if (mapping == MAP_FAILED)
        return false;
    if (mremap(mapping, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, pages) != MAP_FAILED)
        return true;
    munmap(mapping, size);
    return false;
}

/* The pages that hold nothing but the blob's data. */
static char *whole_pages(const struct blob *blob, size_t *size)
{
    const size_t page = page_size(), skipped = -(uintptr_t)blob->data % page;
    *size = blob->size < skipped ? 0 : (blob->size - skipped) / page * page;
    return (char *)blob->data + skipped;
}

void blob_page_out(struct blob *blob)
{
    if (atomic_load(&blob->place) == BLOB_RESIDENT)
        return;
    size_t size;
    char *pages = whole_pages(blob, &size);
    enum blob_place place = BLOB_MAPPED;
    if (atomic_compare_exchange_strong(&blob->place, &place, BLOB_MOVING)) {
        const bool moved =
            atomic_fetch_add(&file_count, 1) < MOST_FILES && move_to_file(pages, size);
        if (!moved)
            atomic_fetch_sub(&file_count, 1);
        if (moved && blob->size >= LARGE_BYTES)
            blob->allocation = malloc(sizeof(struct mapping));
        if (blob->allocation)
            list_mapping(blob->allocation, pages, size);
        atomic_store(&blob->place, moved ? BLOB_FILED : BLOB_MAPPED);
    } else if (place == BLOB_FILED) {
        (void)madvise(pages, size, MADV_DONTNEED);
    }
    /* A page fault maps its neighbours too, which may be other blobs'. */
    dropping.has_read |= dropping.depth > 0 && blob_is_filed(blob);
}

/* How much of the paged-out blobs a thread may have resident while it prepares a model. */
static size_t allowed_bytes(void)
{
    return MAX(atomic_load(&mappings.bytes) / READ_SHARE, LARGE_BYTES);
}

/* A blob whose data lies in a spool: a window that is mapped, or a part of one. */
struct filed_blob {
    struct blob blob;
    struct blob *whole; /* of a part */
    struct mapping mapping;
    atomic_bool is_source; /* another blob has been made from it */
};

static void release_filed(struct blob *blob)
{
    struct filed_blob *filed = CONTAINER_OF(blob, struct filed_blob, blob);
    if (filed->whole) {
        blob_unref(filed->whole);
    } else {
        unlist_mapping(&filed->mapping);
        munmap(blob->data, blob->size);
    }
    free(filed);
}

static struct filed_blob *filed_new(void *data, size_t size, struct blob *whole, struct error *err)
{
    struct filed_blob *filed = malloc(sizeof *filed);
    if (!filed)
        return fail_null_memory(err);
    blob_init(filed, size, release_filed)->data = data;
    atomic_store(&filed->blob.place, BLOB_FILED);
    filed->whole = blob_ref(whole);
    atomic_init(&filed->is_source, false);
    dropping.has_read |= dropping.depth > 0;
    return filed;
}

struct blob *blob_part(struct blob *whole, size_t offset, size_t size, struct error *err)
{
    struct filed_blob *part = filed_new((char *)whole->data + offset, size, whole, err);
    return part ? &part->blob : NULL;
}

/* A window may reach past the end of the spool, and then serves what is appended later too. */
static bool move_window(struct spool *spool, size_t offset, size_t size, struct error *err)
{
    const size_t start = offset / page_size() * page_size();
    const size_t length = MAX(offset + size - start, WINDOW_BYTES);
    void *pages = mmap(NULL, length, PROT_READ, MAP_SHARED, spool->descriptor, (off_t)start);
    if (pages == MAP_FAILED)
        return fail_memory(err);
    struct filed_blob *window = filed_new(pages, length, NULL, err);
    if (!window) {
        munmap(pages, length);
        return false;
    }
    list_mapping(&window->mapping, pages, length);
    blob_unref(spool->window);
    spool->window = &window->blob;
    spool->window_offset = start;
    return true;
}

struct blob *blob_of_spool(struct spool *spool, size_t offset, size_t size, struct error *err)
{
    const bool is_mapped = spool->window && offset >= spool->window_offset &&
                           offset + size <= spool->window_offset + spool->window->size;
    if (!is_mapped && !move_window(spool, offset, size, err))
        return NULL;
    return blob_part(spool->window, offset - spool->window_offset, size, err);
}

void blob_make_room(struct blob *source)
{
    if (source && source->release == release_filed)
        atomic_store(&CONTAINER_OF(source, struct filed_blob, blob)->is_source, true);
    else if (source && source->size >= allowed_bytes() && !blob_is_filed(source))
        blob_page_out(source);
}

bool blob_is_only_on_disk(struct blob *blob)
{
    return blob->release == release_filed &&
           !atomic_load(&CONTAINER_OF(blob, struct filed_blob, blob)->is_source);
}

static void drop_pages(void)
{
    dropping.read_bytes = 0;
    pthread_mutex_lock(&mappings.lock);
    for (struct mapping *each = LIST_FIRST(&mappings.list); each; each = LIST_NEXT(each, link))
        (void)madvise(each->start, each->size, MADV_DONTNEED);
    pthread_mutex_unlock(&mappings.lock);
}

void pages_begin_dropping(void)
{
    dropping.depth++;
}

void pages_end_dropping(void)
{
    if (--dropping.depth > 0)
        return;
    if (dropping.has_read)
        drop_pages();
    dropping.has_read = false;
    dropping.read_bytes = 0;
}

void pages_note_bytes(size_t bytes)
{
    if (dropping.depth == 0)
        return;
    dropping.read_bytes += bytes;
    if (dropping.read_bytes >= allowed_bytes())
        drop_pages();
}
