#include "ops/strings/table.h"

#include <assert.h>
#include <errno.h>
#include <sys/random.h>

#include "base/checked.h"

struct key_entry {
    const char *bytes; /* NULL if the entry is free */
    uint32_t length;
    uint32_t tag; /* part of the hash, which saves reading most keys that differ */
    int64_t value;
};

/* Open addressing with linear probing. At least half of the entries stay free. */
struct key_table {
    struct key_entry *entries;
    size_t mask, room, longest;
    uint64_t seeds[3];
};

/* The two halves of the full product, combined. */
static inline uint64_t fold_product(uint64_t a, uint64_t b)
{
    const __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t load(const char *bytes, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

/* Both factors of each product hold a secret. The last 1 to 16 bytes are two words that overlap. */
static inline uint64_t hash_of(const struct key_table *table, struct string key)
{
    const char *at = key.bytes;
    size_t left = key.length;
    uint64_t state = table->seeds[0], low = 0, high = 0;
    for (; left > 16; at += 16, left -= 16)
        state = fold_product(load(at, 8) ^ table->seeds[1], load(at + 8, 8) ^ state);
    if (left >= 8) {
        low = load(at, 8);
        high = load(at + left - 8, 8);
    } else if (left >= 4) {
        low = load(at, 4);
        high = load(at + left - 4, 4);
    } else if (left > 0) {
        low = load(at, 1) | load(at + left / 2, 1) << 8;
        high = load(at + left - 1, 1);
    }
    state = fold_product(low ^ table->seeds[1], high ^ state);
    return fold_product(state ^ key.length, table->seeds[2] | 1);
}

/* The entry that holds the key, or the free one where it belongs. */
static inline struct key_entry *probe(const struct key_table *table, struct string key,
                                      uint64_t hash)
{
    for (size_t at = (size_t)hash;; at++) {
        struct key_entry *entry = &table->entries[at & table->mask];
        if (!entry->bytes || (entry->tag == hash >> 32 &&
                              string_equal((struct string){entry->bytes, entry->length}, key)))
            return entry;
    }
}

struct key_table *key_table_new(struct arena *arena, size_t most_keys, struct error *err)
{
    struct key_table *table = most_keys < SIZE_MAX / 4 ? arena_alloc(arena, sizeof *table) : NULL;
    if (!table)
        return fail_null_memory(err);
    size_t capacity = 2;
    while (capacity < 2 * most_keys)
        capacity *= 2;
    table->entries = arena_array(arena, capacity, sizeof *table->entries);
    if (!table->entries)
        return fail_null_memory(err);
    table->mask = capacity - 1;
    table->room = most_keys;
    if (getentropy(table->seeds, sizeof table->seeds) != 0)
        return fail_null(err, ERR_INTERNAL, "the system gave no random seed (errno %d)", errno);
    return table;
}

int64_t key_table_add(struct key_table *table, struct string key, int64_t value)
{
    const uint64_t hash = hash_of(table, key);
    struct key_entry *entry = probe(table, key, hash);
    if (entry->bytes)
        return entry->value;
    assert(table->room > 0 && key.length <= UINT32_MAX);
    table->room--;
    table->longest = MAX(table->longest, key.length);
    *entry = (struct key_entry){key.bytes, (uint32_t)key.length, (uint32_t)(hash >> 32), value};
    return value;
}

int64_t key_table_find(const struct key_table *table, struct string key)
{
    if (key.length > table->longest)
        return -1;
    const struct key_entry *entry = probe(table, key, hash_of(table, key));
    return entry->bytes ? entry->value : -1;
}
