/* A hash table from strings to integers, which is built at load and then only read. A number is
 * keyed by its bytes. The hash has a secret seed, so that no choice of keys makes it slow. */
#pragma once

#include "ops/tensor/strings.h"

struct key_table;

/* It lives in the arena, and takes up to `most_keys` distinct keys. NULL with `err` set. */
struct key_table *key_table_new(struct arena *arena, size_t most_keys, struct error *err);

/* Returns the value that the key has, which is the first that it was given. The key's bytes are
 * borrowed for as long as the table lives. */
int64_t key_table_add(struct key_table *table, struct string key, int64_t value);

/* -1 if the key is absent. A key that is longer than all in the table is not even read. */
int64_t key_table_find(const struct key_table *table, struct string key);
