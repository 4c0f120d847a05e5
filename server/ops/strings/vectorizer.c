/* TfIdfVectorizer, which takes tokens, and TextVectorizer, which finds them itself. */
#include "ops/strings/vectorizer.h"

#include "ops/movement/operands.h"
#include "ops/op.h"
#include "ops/strings/elements.h"

static bool vectorizer_check(struct node *n, struct error *err)
{
    (void)err;
    n->out[0]->type = DT_F32;
    return true;
}

static bool tf_idf_infer(struct node *n, struct error *err)
{
    const struct ngrams *ngrams = n->compiled;
    const struct shape *x = &n->in[0]->shape;
    n->out[0]->shape = x->rank == 2 ? (struct shape){2, {x->dims[0], ngrams->columns}}
                                    : (struct shape){1, {ngrams->columns}};
    return require_rank(n, 0, "an input", 0, 2, err);
}

static int64_t row_length(const struct tensor *x)
{
    return x->shape.rank > 0 ? x->shape.dims[x->shape.rank - 1] : 1;
}

static size_t tf_idf_scratch(const struct node *n)
{
    return scratch_for(row_length(n->out[0]) + row_length(n->in[0]), sizeof(double));
}

static bool tf_idf_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct ngrams *ngrams = d->node.compiled;
    const struct tensor *x = d->node.in[0], *y = d->node.out[0];
    const int64_t length = row_length(x);
    double *totals = d->scratch;
    int32_t *words = (int32_t *)(totals + ngrams->columns);
    for (int64_t row = 0; row < tensor_count(y) / ngrams->columns; row++) {
        for (int64_t i = 0; i < length; i++) {
            const int64_t at = row * length + i;
            const int64_t number = x->type == DT_STRING ? 0 : tensor_get_int(x, at);
            const struct string bytes = {(const char *)&number, sizeof number};
            words[i] = word_of(ngrams, x->type == DT_STRING ? polled_string(x, at) : bytes);
        }
        ngrams_count(ngrams, words, length, totals, y, row);
    }
    return true;
}

static int tf_idf_row_axis(const struct node *n, int axis, int input)
{
    return axis_of_first_input(axis == 0 && n->in[0]->shape.rank == 2, axis, input);
}

const struct op op_tf_idf_vectorizer = {
    .name = "TfIdfVectorizer",
    .min_inputs = 1,
    .max_inputs = 1,
    .types = TYPES_INDEX | TYPE_BIT(DT_STRING),
    .attrs =
        ATTRS({"max_gram_length", ATTR_INT, true}, {"min_gram_length", ATTR_INT, true},
              {"max_skip_count", ATTR_INT, true},
              {"mode", ATTR_STRING, true, CHOICES("TF", "IDF", "TFIDF")},
              {"ngram_counts", ATTR_INTS, true}, {"ngram_indexes", ATTR_INTS, true},
              {"pool_int64s", ATTR_INTS}, {"pool_strings", ATTR_STRINGS}, {"weights", ATTR_FLOATS}),
    .check = vectorizer_check,
    .compile = ngrams_compile,
    .infer = tf_idf_infer,
    .reference = tf_idf_reference,
    .scratch = tf_idf_scratch,
    .row_axis = tf_idf_row_axis,
};

static bool text_infer(struct node *n, struct error *err)
{
    const struct text_vectorizer *vectorizer = n->compiled;
    n->out[0]->shape = (struct shape){2, {n->in[0]->shape.dims[0], vectorizer->ngrams->columns}};
    return require_rank(n, 0, "an input", 1, 2, err);
}

static size_t text_scratch(const struct node *n)
{
    return scratch_for(row_length(n->out[0]), sizeof(double));
}

/* Whether a row's result depends on the length to which the Tokenizer would pad. It does if the
 * padding or the marks are words, or if padding parts the several strings of a row. */
static bool padding_matters(const struct node *n)
{
    const struct text_vectorizer *vectorizer = n->compiled;
    return vectorizer->tokenizer->marks ||
           word_of(vectorizer->ngrams, vectorizer->tokenizer->padding) != NO_WORD ||
           (shape_span(&n->in[0]->shape, 1, n->in[0]->shape.rank) > 1 &&
            vectorizer->ngrams->longest > 1);
}

/* The words of one row. */
struct word_list {
    struct token_sink sink;
    const struct ngrams *ngrams;
    struct heap *heap;
    int32_t *words;
    int64_t count, capacity;
};

static bool add_word(struct token_sink *sink, struct string token, struct error *err)
{
    struct word_list *list = CONTAINER_OF(sink, struct word_list, sink);
    if (list->count == list->capacity) {
        int32_t *larger = heap_alloc(list->heap, 2 * (size_t)list->capacity * sizeof *larger, err);
        if (!larger)
            return false;
        polled_copy(larger, list->words, (size_t)list->count * sizeof *larger);
        list->words = larger;
        list->capacity *= 2;
    }
    checkpoint_poll(4);
    list->words[list->count++] = word_of(list->ngrams, token);
    return true;
}

/* Adds the tokens of one string, and marks and pads them if `width` is not 0. */
static bool add_string(const struct node *n, struct matcher *matcher, int64_t index, int64_t width,
                       struct word_list *list, struct error *err)
{
    const struct tokenizer *tokenizer = ((const struct text_vectorizer *)n->compiled)->tokenizer;
    const bool marks = tokenizer->marks && width > 0;
    const int64_t end = list->count + width;
    bool ok = (!marks || add_word(&list->sink, string_of(START_MARK), err)) &&
              tokenize(tokenizer, matcher, n->in[0], index, &list->sink, err) &&
              (!marks || add_word(&list->sink, string_of(END_MARK), err));
    while (ok && list->count < end)
        ok = add_word(&list->sink, tokenizer->padding, err);
    return ok;
}

static bool text_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const struct text_vectorizer *vectorizer = n->compiled;
    const struct shape *shape = &n->in[0]->shape;
    const int64_t strings = shape_span(shape, 1, shape->rank);
    int64_t width = 0;
    if (padding_matters(n) && !tokenizer_width(vectorizer->tokenizer, n->in[0], &width, err))
        return false;
    struct matcher matcher;
    matcher_init(&matcher);
    int32_t first_words[1024];
    struct word_list list = {
        {add_word}, vectorizer->ngrams, d->heap, first_words, .capacity = COUNT_OF(first_words)};
    for (int64_t row = 0; row < shape->dims[0]; row++) {
        list.count = 0;
        for (int64_t i = 0; i < strings; i++)
            if (!add_string(n, &matcher, row * strings + i, width, &list, err))
                return false;
        ngrams_count(list.ngrams, list.words, list.count, d->scratch, n->out[0], row);
    }
    return true;
}

static int text_row_axis(const struct node *n, int axis, int input)
{
    return axis_of_first_input(axis == 0 && !padding_matters(n), axis, input);
}

const struct op op_text_vectorizer = {
    .name = "TextVectorizer",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_INTERNAL,
    .types = TYPE_BIT(DT_STRING),
    .check = vectorizer_check,
    .infer = text_infer,
    .reference = text_reference,
    .scratch = text_scratch,
    .row_axis = text_row_axis,
    .flops = flops_of_strings,
};
