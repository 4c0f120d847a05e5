/* Describes repository content that is shadowed by an upload, copy, load call or duplicate name. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "repository/catalog/entry.h"

enum { MAX_LISTED_VERSIONS = 8 };

struct text entry_source(const struct entry *entry)
{
    struct text source = {0};
    if (*entry->record->copy_of)
        text_add(&source, "a copy of \"%s\"", entry->record->copy_of);
    else
        text_add(&source, entry->record->n_stored > 0 ? "an upload" : "the repository");
    return source;
}

static bool find_versions(const struct model_location *location, struct arena *arena,
                          struct version_files *versions)
{
    static struct version_file only = {.version = 1};
    *versions = (struct version_files){&only, 1};
    if (location->file)
        return true;
    struct disk_folder disk = disk_folder(location->folder);
    struct listing top;
    return disk.folder.list(&disk.folder, "", arena, &top, IGNORE_ERROR) &&
           layout_find_versions(&disk.folder, &top, "", arena, versions, IGNORE_ERROR);
}

/* False if the folder cannot be read, or memory runs out. */
static bool describe_hidden(const struct entry *entry, struct arena *arena, struct text *hidden,
                            int64_t *highest)
{
    const struct model_location *location = &entry->location;
    if (entry->record->n_stored > 0) {
        struct version_files versions;
        if (!find_versions(location, arena, &versions))
            return false;
        struct text list = {0};
        for (size_t i = 0; i < MIN(versions.count, MAX_LISTED_VERSIONS); i++)
            text_add_item(&list, "%" PRId64, versions.items[i].version);
        if (versions.count == 0)
            return true;
        *highest = versions.items->version;
        text_add(hidden, "the repository's version%s %s%s", versions.count > 1 ? "s" : "",
                 list.chars, versions.count > MAX_LISTED_VERSIONS ? ", ..." : "");
    } else if (entry->record->config && !location->file) {
        const char *config = path_join(arena, location->folder, CONFIG_FILE);
        if (!config)
            return false;
        if (stamp_of(config).inode)
            text_add(hidden, "its " CONFIG_FILE " behind the config of a load call");
    }
    if (entry->duplicate)
        text_add(hidden, "%sthe model of that name in %s", hidden->length ? " and " : "",
                 entry->duplicate);
    return true;
}

void entry_update_hidden(struct catalog *catalog, struct entry *entry)
{
    const Inferd__State__Record *record = entry->record;
    bool by_call = record->n_stored > 0 || record->config;
    if (!by_call && !entry->duplicate && !entry->hidden)
        return;
    struct arena arena = {0};
    struct text hidden = {0};
    int64_t highest = NO_VERSION;
    bool known = !entry->location.folder || describe_hidden(entry, &arena, &hidden, &highest);
    arena_free(&arena);
    if (!known || strcmp(hidden.chars, entry->hidden ? entry->hidden : "") == 0)
        return;
    if (hidden.length && by_call)
        log_warning("model \"%s\" is from %s, and hides %s", entry->name, entry_source(entry).chars,
                    hidden.chars);
    char *copy = hidden.length ? strdup(hidden.chars) : NULL;
    pthread_mutex_lock(&catalog->lock);
    free(entry->hidden);
    entry->hidden = copy;
    entry->hidden_version = highest;
    pthread_mutex_unlock(&catalog->lock);
}
