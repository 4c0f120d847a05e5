/* com.microsoft.Tokenizer. Like ONNX Runtime, it takes the longest match, whatever the order of a
 * pattern's alternatives. */
#include "ops/strings/tokenizer.h"

#include <inttypes.h>

#include "ops/movement/operands.h"
#include "ops/op.h"
#include "ops/strings/utf8.h"

enum { MOST_SEPARATORS = 256 };

struct tokenizing {
    const struct tokenizer *tokenizer;
    struct matcher *matcher;
    struct token_sink *sink;
    struct error *err;
};

static bool is_long_enough(const struct tokenizing *t, struct string token)
{
    int64_t count = 0;
    for (size_t at = 0; at < token.length && count < t->tokenizer->least_characters; count++)
        at += character_length(token, at);
    checkpoint_poll(count);
    return count == t->tokenizer->least_characters;
}

static bool give(const struct tokenizing *t, struct string token)
{
    const bool ok = !t->sink->take || t->sink->take(t->sink, token, t->err);
    t->sink->count++;
    return ok;
}

static bool give_characters(const struct tokenizing *t, struct string text)
{
    for (size_t at = 0, end; at < text.length; at = end) {
        end = at + character_length(text, at);
        checkpoint_poll(1);
        if (!give(t, substring(text, at, end)))
            return false;
    }
    return true;
}

/* After a match that is too short, the search goes on from its second character. */
static bool give_matches(const struct tokenizing *t, struct string text)
{
    for (size_t at = 0; at < text.length;) {
        struct text_range match;
        if (!regex_find_longest(t->tokenizer->expression, t->matcher, text, at, &match, t->err))
            return false;
        if (match.start > text.length)
            break;
        const struct string token = substring(text, match.start, match.end);
        const bool is_token = is_long_enough(t, token);
        if (is_token && !give(t, token))
            return false;
        at = is_token ? match.end : match.start + character_length(text, match.start);
    }
    return true;
}

/* Each separator splits the pieces that the one before has left. An empty match takes the
 * character after it for the separator. */
static bool give_pieces(const struct tokenizing *t, struct string text, size_t separator)
{
    if (!is_long_enough(t, text))
        return true;
    if (separator == t->tokenizer->separator_count)
        return give(t, text);
    for (size_t at = 0; at < text.length;) {
        struct text_range match;
        if (!regex_find_longest(t->tokenizer->separators[separator], t->matcher, text, at, &match,
                                t->err) ||
            !give_pieces(t, substring(text, at, MIN(match.start, text.length)), separator + 1))
            return false;
        if (match.start > text.length)
            break;
        at = MAX(match.end, match.start + character_length(text, match.start));
    }
    return true;
}

bool tokenize(const struct tokenizer *tokenizer, struct matcher *matcher, const struct tensor *x,
              int64_t index, struct token_sink *sink, struct error *err)
{
    const struct tokenizing t = {tokenizer, matcher, sink, err};
    struct string text;
    sink->count = 0;
    if (!read_text(x, index, &text, err))
        return false;
    matcher_begin(matcher, text);
    bool ok;
    if (tokenizer->expression)
        ok = give_matches(&t, text);
    else
        ok = tokenizer->separators ? give_pieces(&t, text, 0) : give_characters(&t, text);
    return ok || wrap(err, "string %" PRId64, index);
}

bool tokenizer_width(const struct tokenizer *tokenizer, const struct tensor *x, int64_t *width,
                     struct error *err)
{
    struct matcher matcher;
    matcher_init(&matcher);
    struct token_sink counter = {0};
    *width = 0;
    for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
        if (!tokenize(tokenizer, &matcher, x, i, &counter, err))
            return false;
        *width = MAX(*width, counter.count);
    }
    *width += *width > 0 && tokenizer->marks ? 2 : 0;
    return true;
}

static bool compile_separators(struct tokenizer *tokenizer, const struct attr *separators,
                               struct arena *arena, struct error *err)
{
    if (separators->count > MOST_SEPARATORS)
        return fail(err, ERR_UNSUPPORTED, "it has %zu separators, and the limit is %d",
                    separators->count, MOST_SEPARATORS);
    tokenizer->separator_count = separators->count;
    tokenizer->separators = arena_array(arena, separators->count, sizeof(struct regex *));
    if (!tokenizer->separators)
        return fail_memory(err);
    for (size_t i = 0; i < separators->count; i++) {
        tokenizer->separators[i] = regex_compile(separators->strings[i], arena, err);
        if (!tokenizer->separators[i])
            return false;
    }
    return true;
}

static const void *tokenizer_compile(const struct node *n, struct arena *arena, struct error *err)
{
    struct tokenizer *tokenizer = arena_alloc(arena, sizeof *tokenizer);
    if (!tokenizer)
        return fail_null_memory(err);
    tokenizer->least_characters = attr_int(n, "mincharnum", 0);
    tokenizer->marks = attr_int(n, "mark", 0) != 0;
    tokenizer->padding = string_of(attr_string(n, "pad_value", ""));
    const struct attr *separators = attr_find(n, "separators");
    const char *expression = attr_string(n, "tokenexp", "");
    if (separators ? separators->count == 0 : !*expression)
        return fail_null(err, ERR_INVALID, "expected separators or a tokenexp, got neither");
    const bool by_character = separators ? separators->count == 1 && !*separators->strings[0]
                                         : strcmp(expression, ".") == 0;
    if (!require_within(tokenizer->least_characters, "mincharnum", 1, by_character ? 1 : INT32_MAX,
                        err))
        return NULL;
    if (by_character)
        return tokenizer;
    if (separators)
        return compile_separators(tokenizer, separators, arena, err) ? tokenizer : NULL;
    tokenizer->expression = regex_compile(expression, arena, err);
    return tokenizer->expression ? tokenizer : NULL;
}

static bool tokenizer_infer(struct node *n, struct error *err)
{
    struct shape tokens = {.rank = 1};
    return require_rank(n, 0, "an input", 1, 2, err) &&
           tokenizer_width(n->compiled, n->in[0], tokens.dims, err) && infer_like_input(n, err) &&
           shape_append(&n->out[0]->shape, &tokens, 0, 1, err);
}

struct token_writer {
    struct token_sink sink;
    const struct descriptor *d;
    int64_t next; /* in the output */
};

static bool write_token(struct token_sink *sink, struct string token, struct error *err)
{
    struct token_writer *writer = CONTAINER_OF(sink, struct token_writer, sink);
    return tensor_set_string(writer->d->node.out[0], writer->next++, token, writer->d->heap, err);
}

static bool tokenizer_reference(const struct descriptor *d, struct error *err)
{
    const struct tokenizer *tokenizer = d->node.compiled;
    const struct tensor *x = d->node.in[0], *y = d->node.out[0];
    const int64_t width = y->shape.dims[y->shape.rank - 1];
    const char *padding;
    if (!tensor_set_string(&(struct tensor){.data = &padding}, 0, tokenizer->padding, d->heap, err))
        return false;
    struct matcher matcher;
    matcher_init(&matcher);
    for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
        struct token_writer writer = {{write_token}, d, i * width};
        if ((tokenizer->marks && !write_token(&writer.sink, string_of(START_MARK), err)) ||
            !tokenize(tokenizer, &matcher, x, i, &writer.sink, err) ||
            (tokenizer->marks && !write_token(&writer.sink, string_of(END_MARK), err)))
            return false;
        FOR_EACH_POLLED (k, (i + 1) * width - writer.next)
            ((const char **)y->data)[writer.next + k] = padding;
    }
    return true;
}

const struct op op_tokenizer = {
    .name = "Tokenizer",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_SHAPED_BY_DATA,
    .types = TYPE_BIT(DT_STRING),
    .attrs = ATTRS({"mark", ATTR_INT, true}, {"mincharnum", ATTR_INT, true},
                   {"pad_value", ATTR_STRING, true}, {"separators", ATTR_STRINGS},
                   {"tokenexp", ATTR_STRING}),
    .compile = tokenizer_compile,
    .infer = tokenizer_infer,
    .reference = tokenizer_reference,
    .flops = flops_of_strings,
};
