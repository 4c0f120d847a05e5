#include "base/path.h"

#include <string.h>

/* Both kinds of slash count, as the path may have been written on Windows. */
bool path_stays_inside(const char *path)
{
    if (*path == '/' || *path == '\\' || (*path && path[1] == ':'))
        return false;
    for (const char *part = path; *part; part += strspn(part, "/\\")) {
        size_t length = strcspn(part, "/\\");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return false;
        part += length;
    }
    return true;
}

const char *path_join(struct arena *arena, const char *folder, const char *name)
{
    if (!folder || !name)
        return NULL;
    bool needs_slash = *folder && *name && folder[strlen(folder) - 1] != '/';
    return arena_printf(arena, "%s%s%s", folder, needs_slash ? "/" : "", name);
}

const char *path_folder(struct arena *arena, const char *path)
{
    if (!path)
        return NULL;
    ptrdiff_t length = path_name(path) - path;
    return arena_printf(arena, "%.*s", (int)(length > 1 ? length - 1 : length), path);
}

const char *path_name(const char *path)
{
    const char *slash = path ? strrchr(path, '/') : NULL;
    return slash ? slash + 1 : path;
}
