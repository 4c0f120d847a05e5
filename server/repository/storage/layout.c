#include "repository/storage/layout.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/path.h"
#include "repository/config/config.h"
#include "repository/storage/disk.h"
#include "serving/model.h"

/* The length of a model file's name without its extension; 0 if it has none of ours. */
static size_t stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');
    bool known = dot && (strcasecmp(dot, ".onnx") == 0 || strcasecmp(dot, ".tflite") == 0);
    return known ? (size_t)(dot - name) : 0;
}

static bool is_numbered_folder(const struct listed *item)
{
    return item->is_folder && model_parse_version(item->name) != NO_VERSION;
}

/* Versions */

/* model.EXTENSION, or else the only model file there is. Otherwise NULL. */
static const struct listed *usual_model_file(const struct listing *listing)
{
    const struct listed *file = listing_find(listing, "model.onnx");
    file = file ? file : listing_find(listing, "model.tflite");
    if (file)
        return file;
    for (size_t i = 0; i < listing->count; i++) {
        if (!stem_length(listing->items[i].name))
            continue;
        if (file)
            return NULL;
        file = &listing->items[i];
    }
    return file;
}

static bool choose_file(const struct listing *listing, const char *within, const char *file_name,
                        struct arena *arena, struct version_file *version, struct error *err)
{
    const struct listed *file =
        *file_name ? listing_find(listing, file_name) : usual_model_file(listing);
    if (!file && !*file_name)
        return true;
    version->named_by = *file_name ? CONFIG_FILE : NULL;
    version->path = path_join(arena, within, file ? file->name : file_name);
    /* Triton also allows a folder of that name, for a model with external data. */
    if (file && file->is_folder)
        version->path = path_join(arena, version->path, "model.onnx");
    return version->path || fail_memory(err);
}

static int highest_first(const void *a, const void *b)
{
    int64_t first = ((const struct version_file *)a)->version;
    int64_t second = ((const struct version_file *)b)->version;
    return (first < second) - (first > second);
}

bool layout_find_versions(struct folder *folder, const struct listing *top, const char *file_name,
                          struct arena *arena, struct version_files *versions, struct error *err)
{
    struct version_file *items = arena_array(arena, top->count + 1, sizeof *items);
    *versions = (struct version_files){.items = items};
    if (!items)
        return fail_memory(err);
    for (size_t i = 0; i < top->count; i++) {
        const struct listed *item = &top->items[i];
        if (!is_numbered_folder(item))
            continue;
        struct version_file *version = &items[versions->count++];
        version->version = model_parse_version(item->name);
        struct listing inside;
        if (!folder->list(folder, item->name, arena, &inside, err)) {
            if (err->code != ERR_NOT_FOUND)
                return false;
            version->failure = arena_string(arena, err->message);
        }
        if (!choose_file(&inside, item->name, file_name, arena, version, err))
            return false;
    }
    qsort(items, versions->count, sizeof *items, highest_first);
    if (versions->count > 0 || (*file_name && !listing_find(top, file_name)))
        return true;
    items->version = 1;
    bool ok = choose_file(top, "", file_name, arena, items, err);
    versions->count = items->path != NULL;
    return ok;
}

/* Models */

bool location_equal(const struct model_location *a, const struct model_location *b)
{
    return a->folder && b->folder && strcmp(a->folder, b->folder) == 0 &&
           strcmp(a->file ? a->file : "", b->file ? b->file : "") == 0;
}

struct layout_search {
    struct arena *arena;
    struct locations *locations;
    bool lone, nameless; /* as in a location */
    struct error *err;
};

static bool add_location(struct layout_search *search, const char *name, const char *folder,
                         const char *file)
{
    struct locations *locations = search->locations;
    struct model_location *items =
        arena_grow(search->arena, locations->items, locations->count, sizeof *items);
    if (!items || !name || !folder)
        return fail_memory(search->err);
    items[locations->count++] = (struct model_location){
        .name = name,
        .folder = *folder ? folder : ".",
        .file = file,
        .lone = search->lone,
        .nameless = search->nameless || (search->lone && file && strcmp(name, "model") == 0),
    };
    locations->items = items;
    return true;
}

static bool add_file(struct layout_search *search, const char *folder, const char *file)
{
    size_t length = stem_length(file) ? stem_length(file) : strlen(file);
    return add_location(search, arena_printf(search->arena, "%.*s", (int)length, file), folder,
                        file);
}

/* "." and ".." give the name of the folder that they lead to. */
static const char *folder_name(struct arena *arena, const char *path)
{
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    const char *name = path_name(arena_printf(arena, "%.*s", (int)end, path));
    char resolved[PATH_MAX];
    bool is_dots = name && (strcmp(name, ".") == 0 || strcmp(name, "..") == 0);
    return is_dots && realpath(path, resolved) ? arena_string(arena, path_name(resolved)) : name;
}

/* A numbered folder is a version, unless it holds versions or a config: then it is a model. */
static bool is_version_folder(struct disk_folder *disk, const struct listed *item,
                              struct arena *arena)
{
    struct listing inside;
    if (!is_numbered_folder(item) ||
        !disk->folder.list(&disk->folder, item->name, arena, &inside, IGNORE_ERROR))
        return false;
    for (size_t i = 0; i < inside.count; i++)
        if (is_numbered_folder(&inside.items[i]))
            return false;
    return !listing_find(&inside, CONFIG_FILE);
}

static bool is_model(const struct listed *item)
{
    return item->is_folder ? strcmp(item->name, "lost+found") != 0 : stem_length(item->name) > 0;
}

static bool is_one_model(struct disk_folder *disk, const struct listing *top, struct arena *arena)
{
    size_t versions = 0;
    size_t others = 0;
    for (size_t i = 0; i < top->count; i++) {
        bool is_version = is_version_folder(disk, &top->items[i], arena);
        versions += is_version;
        others += !is_version && is_model(&top->items[i]);
    }
    if (listing_find(top, CONFIG_FILE))
        return versions > 0 || others <= 1;
    if (versions == 0 || others == 0)
        return versions > 0;
    /* A stray numbered folder among models does not make them one. */
    struct version_files files;
    bool found = layout_find_versions(&disk->folder, top, "", arena, &files, IGNORE_ERROR);
    for (size_t i = 0; found && i < files.count; i++)
        if (files.items[i].path)
            return true;
    return false;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct listed *)a)->name, ((const struct listed *)b)->name);
}

static bool add_items(struct layout_search *search, const char *repository,
                      const struct listing *top)
{
    size_t count = 0;
    for (size_t i = 0; i < top->count; i++)
        count += is_model(&top->items[i]);
    search->lone = count == 1;
    search->nameless = false;
    if (count > 1)
        qsort(top->items, top->count, sizeof *top->items, by_name);
    bool ok = true;
    for (size_t i = 0; ok && i < top->count; i++) {
        const struct listed *item = &top->items[i];
        if (is_model(item))
            ok = item->is_folder
                     ? add_location(search, item->name,
                                    path_join(search->arena, repository, item->name), NULL)
                     : add_file(search, repository, item->name);
    }
    return ok;
}

bool layout_find_models(const char *repository, struct arena *arena, struct locations *locations,
                        struct error *err)
{
    struct layout_search search = {arena, locations, .lone = true, .nameless = true, .err = err};
    struct stat status;
    if (stat(repository, &status) != 0)
        return fail(err, ERR_NOT_FOUND, "cannot read %s: %m", repository);
    if (!S_ISDIR(status.st_mode))
        return add_file(&search, path_folder(arena, repository), path_name(repository));
    struct disk_folder disk = disk_folder(repository);
    struct listing top;
    if (!disk.folder.list(&disk.folder, "", arena, &top, err))
        return false;
    if (is_one_model(&disk, &top, arena))
        return add_location(&search, folder_name(arena, repository), repository, NULL);
    return add_items(&search, repository, &top);
}
