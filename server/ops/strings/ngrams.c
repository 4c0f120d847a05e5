#include "ops/strings/ngrams.h"

#include <inttypes.h>

#include "ops/movement/operands.h"

/* In the order of the attribute's choices. */
enum weighting { TF, IDF, TFIDF };

struct ngram_node {
    int32_t column; /* -1 if it only begins longer n-grams */
    float weight;
    bool has_edges;
};

struct ngram_edge {
    int32_t node, word;
};

static struct string key_of(const struct ngram_edge *edge)
{
    return (struct string){(const char *)edge, sizeof *edge};
}

struct trie_builder {
    struct ngrams *ngrams;
    const struct attr *pool;
    const float *weights;    /* for each n-gram of the pool, or NULL */
    struct ngram_edge *keys; /* that the table of edges borrows */
    int32_t node_count, key_count;
};

static int32_t add_node(struct trie_builder *b, struct key_table *table, struct string key)
{
    const int32_t node = (int32_t)key_table_add(table, key, b->node_count);
    if (node == b->node_count)
        b->ngrams->nodes[b->node_count++].column = -1;
    return node;
}

/* The node of the n-gram that starts at an item of the pool. */
static int32_t add_ngram(struct trie_builder *b, int64_t first, int64_t length)
{
    int32_t node = -1;
    for (int64_t i = first; i < first + length; i++) {
        const struct string item =
            b->pool->kind == ATTR_STRINGS
                ? string_of(b->pool->strings[i])
                : (struct string){(const char *)&b->pool->ints[i], sizeof(int64_t)};
        const int32_t word = add_node(b, b->ngrams->words, item);
        if (i == first) {
            node = word;
            continue;
        }
        struct ngram_edge *edge = &b->keys[b->key_count++];
        *edge = (struct ngram_edge){node, word};
        b->ngrams->nodes[node].has_edges = true;
        node = add_node(b, b->ngrams->edges, key_of(edge));
    }
    return node;
}

/* The n-grams of one length are the items from ngram_counts[length - 1] to the next count. */
static bool add_pool(struct trie_builder *b, const struct node *n, struct error *err)
{
    const struct attr *starts = attr_find(n, "ngram_counts");
    const struct attr *columns = attr_find(n, "ngram_indexes");
    const int64_t items = (int64_t)b->pool->count, shortest = attr_int(n, "min_gram_length", 0);
    size_t index = 0;
    for (int64_t length = 1; length <= (int64_t)starts->count; length++) {
        const int64_t start = starts->ints[length - 1];
        const int64_t end = attr_int_at(n, "ngram_counts", (size_t)length, items);
        if (start < 0 || end < start || end > items || (end - start) % length != 0)
            return fail(err, ERR_INVALID,
                        "ngram_counts gives items %" PRId64 " to %" PRId64 " of %" PRId64
                        ", which are not whole %" PRId64 "-grams",
                        start, end, items, length);
        for (int64_t first = start; first < end; first += length, index++) {
            if (length < shortest || length > b->ngrams->longest)
                continue;
            if (index >= columns->count)
                return fail(err, ERR_INVALID,
                            "the pool has more n-grams than the %zu ngram_indexes", columns->count);
            struct ngram_node *node = &b->ngrams->nodes[add_ngram(b, first, length)];
            if (node->column >= 0)
                return fail(err, ERR_INVALID, "n-gram %zu is in the pool twice", index);
            node->column = (int32_t)columns->ints[index];
            node->weight = b->weights ? b->weights[index] : 1;
        }
    }
    return true;
}

static bool read_settings(struct trie_builder *b, const struct node *n, struct error *err)
{
    struct ngrams *ngrams = b->ngrams;
    const struct attr *columns = attr_find(n, "ngram_indexes"), *weights = attr_find(n, "weights");
    const int64_t shortest = attr_int(n, "min_gram_length", 0);
    ngrams->longest = attr_int(n, "max_gram_length", 0);
    ngrams->most_skipped = attr_int(n, "max_skip_count", 0);
    if (!require_within(shortest, "min_gram_length", 1, INT32_MAX, err) ||
        !require_within(ngrams->longest, "max_gram_length", shortest, INT32_MAX, err) ||
        !require_within(ngrams->most_skipped, "max_skip_count", 0, INT64_MAX, err))
        return false;
    for (size_t i = 0; i < columns->count; i++) {
        if (!require_within(columns->ints[i], "ngram_indexes", 0, INT32_MAX, err))
            return false;
        ngrams->columns = MAX(ngrams->columns, columns->ints[i] + 1);
    }
    const enum weighting mode = (enum weighting)attr_choice(n, "mode");
    ngrams->is_binary = mode == IDF;
    if (mode == TF || !weights || weights->count == 0)
        return true;
    b->weights = weights->floats;
    return weights->count == columns->count ||
           fail(err, ERR_INVALID, "expected a weight for each of %zu ngram_indexes, got %zu",
                columns->count, weights->count);
}

const void *ngrams_compile(const struct node *n, struct arena *arena, struct error *err)
{
    const char *pool_name = n->in[0]->type == DT_STRING ? "pool_strings" : "pool_int64s";
    struct trie_builder b = {arena_alloc(arena, sizeof *b.ngrams), attr_find(n, pool_name)};
    if (!b.ngrams)
        return fail_null_memory(err);
    if (!b.pool)
        return fail_null(err, ERR_INVALID, "an input of type %s needs the attribute %s",
                         dtype_name(n->in[0]->type), pool_name);
    const int64_t items = (int64_t)b.pool->count;
    if (!require_within(items, "items in the pool", 0, INT32_MAX / 2, err) ||
        !read_settings(&b, n, err))
        return NULL;
    /* Only the items after the 1-grams make edges. */
    const int64_t singles = attr_int_at(n, "ngram_counts", 1, items);
    const size_t edges = (size_t)(items - MIN(MAX(singles, 0), items));
    b.ngrams->nodes = arena_array(arena, b.pool->count + edges, sizeof *b.ngrams->nodes);
    b.keys = arena_array(arena, edges, sizeof *b.keys);
    if (!b.ngrams->nodes || !b.keys)
        return fail_null_memory(err);
    b.ngrams->words = key_table_new(arena, b.pool->count, err);
    b.ngrams->edges = b.ngrams->words ? key_table_new(arena, edges, err) : NULL;
    return b.ngrams->edges && add_pool(&b, n, err) ? b.ngrams : NULL;
}

static void count_node(const struct ngrams *ngrams, const struct ngram_node *node, double *totals)
{
    if (node->column >= 0)
        totals[node->column] = node->weight + (ngrams->is_binary ? 0 : totals[node->column]);
}

/* Counts the n-grams of two or more words that start with words[0], and take each `step`th. */
static void count_from(const struct ngrams *ngrams, const int32_t *words, int64_t length,
                       int64_t step, double *totals)
{
    struct ngram_edge edge = {words[0]};
    for (int64_t at = step; at < length && ngrams->nodes[edge.node].has_edges; at += step) {
        checkpoint_poll(4);
        edge.word = words[at];
        edge.node =
            edge.word == NO_WORD ? -1 : (int32_t)key_table_find(ngrams->edges, key_of(&edge));
        if (edge.node < 0)
            break;
        count_node(ngrams, &ngrams->nodes[edge.node], totals);
    }
}

void ngrams_count(const struct ngrams *ngrams, const int32_t *words, int64_t length, double *totals,
                  const struct tensor *y, int64_t row)
{
    polled_fill(totals, 0, (size_t)ngrams->columns * sizeof *totals);
    FOR_EACH_POLLED (i, length) {
        if (words[i] == NO_WORD)
            continue;
        const struct ngram_node *node = &ngrams->nodes[words[i]];
        count_node(ngrams, node, totals);
        const int64_t most_skipped = node->has_edges ? MIN(ngrams->most_skipped, length - i) : -1;
        for (int64_t skipped = 0; skipped <= most_skipped; skipped++)
            count_from(ngrams, words + i, length - i, skipped + 1, totals);
    }
    tensor_write(y, row * ngrams->columns, ngrams->columns, totals);
}
