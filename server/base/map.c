#include "base/map.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

struct map_entry {
    const char *key;
    void *value;
    size_t hash; /* saves reading the key, which is seldom in the cache */
};

static size_t hash_of(const char *key)
{
    /* Keys come from model files. The seed is an address, which differs in each process, so that
     * a file cannot be prepared whose names all collide. */
    static const char seed;
    uint64_t state = (uintptr_t)&seed;
    for (; *key; key++)
        state = hash_mix(state, (unsigned char)*key);
    return (size_t)state;
}

/* The entry that holds the key, or the empty one where it belongs. */
static struct map_entry *probe(const struct map *map, const char *key, size_t hash)
{
    for (size_t at = hash;; at++) {
        struct map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && strcmp(entry->key, key) == 0))
            return entry;
    }
}

static bool grow(struct map *map)
{
    struct map larger = {.capacity = map->capacity ? 2 * map->capacity : 16, .count = map->count};
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key)
            *probe(&larger, map->entries[i].key, map->entries[i].hash) = map->entries[i];
    free(map->entries);
    *map = larger;
    return true;
}

void *map_get(const struct map *map, const char *key)
{
    return map->count ? probe(map, key, hash_of(key))->value : NULL;
}

bool map_put(struct map *map, const char *key, void *value)
{
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    size_t hash = hash_of(key);
    struct map_entry *entry = probe(map, key, hash);
    map->count += !entry->key;
    *entry = (struct map_entry){key, value, hash};
    return true;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
