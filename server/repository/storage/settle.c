#include "repository/storage/settle.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/path.h"
#include "serving/model.h"

enum { MAX_SNAPSHOT_FILES = 1 << 16 };

/* Adds the entries of a folder whose names match `pattern`, as for fnmatch. A folder that cannot
 * be read adds none: if the model needs it, loading gives the reason. */
static bool add_entries(struct watch *files, const char *folder, const char *pattern)
{
    DIR *stream = opendir(folder);
    if (!stream)
        return errno != ENOMEM;
    struct arena scratch = {0};
    bool ok = true;
    for (const struct dirent *entry;
         ok && files->count < MAX_SNAPSHOT_FILES && (entry = readdir(stream));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || fnmatch(pattern, name, 0) != 0)
            continue;
        const char *path = path_join(&scratch, folder, name);
        ok = path && watch_add(files, path, stamp_of(path));
    }
    closedir(stream);
    arena_free(&scratch);
    return ok;
}

static bool is_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

/* Breadth first, so that a huge tree such as .git cannot crowd out the versions. Of the links to
 * folders, only those that are versions are followed. */
static bool add_tree(struct watch *files, const char *root)
{
    bool ok = watch_add(files, root, stamp_of(root)) && add_entries(files, root, "*");
    size_t top_end = files->count;
    for (size_t i = 1; ok && i < files->count; i++) {
        struct watched item = files->paths[i];
        bool is_version = i < top_end && model_parse_version(path_name(item.path)) != NO_VERSION;
        if (item.stamp.is_folder && (is_version || !is_link(item.path)))
            ok = add_entries(files, item.path, "*");
    }
    return ok;
}

static bool add_bare_file(struct watch *files, const struct model_location *location,
                          bool has_external_data)
{
    /* Also NAME.data and .NAME.XXXXXX. The name itself must not be taken for a pattern. */
    char *pattern = arena_printf(&files->arena, "*%s*", location->file);
    if (!pattern)
        return false;
    for (char *c = pattern; (c = strpbrk(c, "[\\"));)
        *c = '?';
    return add_entries(files, location->folder, pattern) &&
           (!has_external_data || add_entries(files, location->folder, ".*"));
}

static bool same_files(const struct watch *a, const struct watch *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = stamp_equal(a->paths[i].stamp, b->paths[i].stamp);
    return same;
}

bool snapshot_update(struct snapshot *snapshot, const struct model_location *location,
                     bool has_external_data, struct error *err)
{
    struct watch files = {0};
    if (!(location->file ? add_bare_file(&files, location, has_external_data)
                         : add_tree(&files, location->folder))) {
        watch_free(&files);
        return fail_memory(err);
    }
    if (!snapshot->since || !same_files(&snapshot->files, &files))
        snapshot->since = clock_now();
    watch_free(&snapshot->files);
    snapshot->files = files;
    return true;
}

static const char *relative_path(const struct watched *item, const struct model_location *location)
{
    const char *rest = item->path + strlen(location->folder);
    return rest + strspn(rest, "/");
}

bool snapshot_check_settled(const struct snapshot *snapshot, const struct model_location *location,
                            bool brief, struct error *err)
{
    if (clock_now() - snapshot->since >= SETTLE_NS)
        return true;
    bool settled = brief;
    const struct watched *latest = NULL;
    for (size_t i = 0; i < snapshot->files.count; i++) {
        const struct watched *item = &snapshot->files.paths[i];
        const char *path = relative_path(item, location);
        bool is_hidden = *path == '.' || strstr(path, "/.");
        settled &= !stamp_changed_within(item->stamp, is_hidden ? SETTLE_NS : BRIEF_SETTLE_NS);
        if (!item->stamp.is_folder && (!latest || stamp_is_newer(item->stamp, latest->stamp)))
            latest = item;
    }
    return settled ||
           fail(err, ERR_UNAVAILABLE, "its files are still changing; the latest is \"%s\"",
                latest ? relative_path(latest, location) : ".");
}

void snapshot_free(struct snapshot *snapshot)
{
    watch_free(&snapshot->files);
    snapshot->since = 0;
}

/* Partial copies */

/* Whether copying tools would write the file `name` as `temporary` first. */
static bool is_temporary_for(const char *temporary, const char *name)
{
    static const char *const endings[] = {".tmp",        ".part",  "*.partial", ".incomplete",
                                          ".crdownload", ".aria2", "_.gstmp"};
    bool is_hidden = *temporary == '.';
    if (strncmp(temporary + is_hidden, name, strlen(name)) != 0)
        return false;
    const char *ending = temporary + is_hidden + strlen(name);
    bool matches = is_hidden && fnmatch(".??????", ending, 0) == 0 && /* rsync's */
                   fnmatch(".sha???", ending, 0) != 0;
    for (size_t i = 0; !matches && i < COUNT_OF(endings); i++)
        matches = fnmatch(endings[i], ending, 0) == 0;
    return matches;
}

static bool same_folder(const char *a, const char *b)
{
    size_t length = (size_t)(path_name(a) - a);
    return length == (size_t)(path_name(b) - b) && strncmp(a, b, length) == 0;
}

bool check_no_partial_copy(struct watch *needed, const char *config, struct error *err)
{
    struct stamp newest = config ? stamp_of(config) : (struct stamp){0};
    struct watched config_file = {config, newest};
    size_t count = needed->count;
    for (size_t i = 0; i < count; i++)
        if (stamp_is_newer(needed->paths[i].stamp, newest))
            newest = needed->paths[i].stamp;

    struct watch beside = {0};
    const char *listed = NULL; /* a file in the folder that `beside` has */
    bool ok = true;
    for (size_t i = 0; ok && i < count + (config != NULL); i++) {
        struct watched file = i < count ? needed->paths[i] : config_file;
        if (!stamp_is_newer(newest, file.stamp))
            continue;
        if (!listed || !same_folder(listed, file.path)) {
            watch_free(&beside);
            listed = file.path;
            const char *folder = path_folder(&beside.arena, file.path);
            ok = (folder && add_entries(&beside, folder, "*.*")) || fail_memory(err);
        }
        for (size_t j = 0; ok && j < beside.count; j++) {
            struct watched other = beside.paths[j];
            if (stamp_is_newer(file.stamp, other.stamp) ||
                !is_temporary_for(path_name(other.path), path_name(file.path)))
                continue;
            watch_add(needed, other.path, other.stamp); /* if this fails, a retry notices */
            ok = fail(err, ERR_UNAVAILABLE,
                      "the copy of \"%s\" is unfinished; complete it, or remove %s",
                      path_name(file.path), other.path);
        }
    }
    watch_free(&beside);
    return ok;
}

/* Holes */

/* Space that fallocate reserved. SEEK_HOLE misses it once anyone has read it. */
static bool has_unwritten_extent(int fd, uint64_t size, uint32_t flags)
{
    enum { EXTENTS = 64 };
    union {
        struct fiemap map;
        char room[sizeof(struct fiemap) + EXTENTS * sizeof(struct fiemap_extent)];
    } query = {.room = {0}};
    for (uint64_t start = 0; start < size;) {
        query.map = (struct fiemap){.fm_start = start,
                                    .fm_length = size - start,
                                    .fm_flags = flags,
                                    .fm_extent_count = EXTENTS};
        if (ioctl(fd, FS_IOC_FIEMAP, &query) != 0 || query.map.fm_mapped_extents == 0)
            return false;
        for (uint32_t i = 0; i < query.map.fm_mapped_extents; i++) {
            const struct fiemap_extent *extent = &query.map.fm_extents[i];
            if (extent->fe_flags & FIEMAP_EXTENT_UNWRITTEN)
                return true;
            start = MAX(start + 1, extent->fe_logical + extent->fe_length);
        }
    }
    return false;
}

bool file_has_holes(int fd, off_t size)
{
    off_t hole = lseek(fd, 0, SEEK_HOLE);
    if (hole >= 0 && hole < size)
        return true;
    /* Data that waits in the page cache also counts as unwritten, until it is synced. */
    return has_unwritten_extent(fd, (uint64_t)size, 0) &&
           has_unwritten_extent(fd, (uint64_t)size, FIEMAP_FLAG_SYNC);
}
