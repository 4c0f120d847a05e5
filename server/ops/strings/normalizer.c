/* StringNormalizer, and ChangeCase, which is one with no stop words and so with a known shape. As
 * in ONNX Runtime, each character changes case by itself, into exactly one. */
#include <utf8proc.h>

#include "base/text.h"
#include "ops/op.h"
#include "ops/strings/table.h"
#include "ops/strings/utf8.h"

/* In the order of the attribute's choices. */
enum case_action { KEEP_CASE, LOWER, UPPER };

/* What a locale changes. */
enum alphabet { UNICODE, ASCII_ONLY, TURKISH };

enum { MOST_STOP_WORD_BYTES = 4096, DOTTED_CAPITAL_I = 0x130, DOTLESS_I = 0x131, SHARP_S = 0xDF };

struct normalizer {
    enum case_action action;
    enum alphabet alphabet;
    bool ignores_case;
    struct key_table *stop_words; /* NULL if there are none; in lower case if case is ignored */
};

static int32_t change_character(int32_t point, enum case_action action, enum alphabet alphabet)
{
    if (alphabet == TURKISH && point == (action == LOWER ? 'I' : 'i'))
        return action == LOWER ? DOTLESS_I : DOTTED_CAPITAL_I;
    /* Unicode gives the sharp s no single capital, though utf8proc does. */
    if ((alphabet == ASCII_ONLY && point >= 0x80) || point == SHARP_S)
        return point;
    return action == LOWER ? utf8proc_tolower(point) : utf8proc_toupper(point);
}

/* Returns the length of valid text in another case, and writes as much as fits in `room`. */
static size_t change_case(struct string text, enum case_action action, enum alphabet alphabet,
                          char *out, size_t room)
{
    const unsigned first_changed = action == LOWER ? 'A' : 'a';
    size_t length = 0;
    for (size_t at = 0; at < text.length;) {
        const size_t end = MIN(text.length, at + POLLED_STEPS);
        checkpoint_poll((int64_t)(end - at));
        while (at < end) {
            int32_t point;
            at += decode_character(text, at, &point);
            if (point < 0x80 && alphabet != TURKISH) {
                if (length < room)
                    out[length] = (char)(point ^ ((unsigned)point - first_changed < 26 ? 0x20 : 0));
                length++;
                continue;
            }
            char bytes[4];
            const uint32_t changed = (uint32_t)change_character(point, action, alphabet);
            const size_t size = (size_t)(utf8_write(bytes, changed) - bytes);
            if (length + size <= room)
                memcpy(out + length, bytes, size);
            length += size;
        }
    }
    return length;
}

static enum alphabet alphabet_of(const char *locale)
{
    if (strcmp(locale, "C") == 0 || strcmp(locale, "POSIX") == 0)
        return ASCII_ONLY;
    const bool is_turkic = strncmp(locale, "tr", 2) == 0 || strncmp(locale, "az", 2) == 0;
    return is_turkic && strcspn(locale, "_-.") == 2 ? TURKISH : UNICODE;
}

static bool add_stop_word(const struct normalizer *normalizer, struct string word,
                          struct arena *arena, struct error *err)
{
    if (normalizer->ignores_case) {
        char lower[MOST_STOP_WORD_BYTES];
        if (!string_is_text(word))
            return fail(err, ERR_INVALID, "a stop word is not valid UTF-8");
        word.length = change_case(word, LOWER, normalizer->alphabet, lower, sizeof lower);
        if (word.length > sizeof lower)
            return fail(err, ERR_UNSUPPORTED, "a stop word has more than %zu bytes", sizeof lower);
        word.bytes = arena_copy(arena, lower, word.length);
        if (!word.bytes)
            return fail_memory(err);
    }
    key_table_add(normalizer->stop_words, word, 0);
    return true;
}

static const void *normalizer_compile(const struct node *n, struct arena *arena, struct error *err)
{
    struct normalizer *normalizer = arena_alloc(arena, sizeof *normalizer);
    if (!normalizer)
        return fail_null_memory(err);
    normalizer->action = (enum case_action)attr_choice(n, "case_change_action");
    normalizer->alphabet = alphabet_of(attr_string(n, "locale", ""));
    normalizer->ignores_case = !attr_int(n, "is_case_sensitive", 0);
    const struct attr *words = attr_find(n, "stopwords");
    if (!words || words->count == 0)
        return normalizer;
    normalizer->stop_words = key_table_new(arena, words->count, err);
    bool ok = normalizer->stop_words != NULL;
    for (size_t i = 0; ok && i < words->count; i++)
        ok = add_stop_word(normalizer, string_of(words->strings[i]), arena, err);
    return ok ? normalizer : NULL;
}

/* A string that is not UTF-8 equals no word in any case. */
static bool is_stop_word(const struct normalizer *normalizer, struct string word)
{
    char lower[MOST_STOP_WORD_BYTES];
    if (!normalizer->stop_words)
        return false;
    if (normalizer->ignores_case) {
        if (word.length / 4 > sizeof lower || !string_is_text(word))
            return false;
        word = (struct string){lower,
                               change_case(word, LOWER, normalizer->alphabet, lower, sizeof lower)};
        if (word.length > sizeof lower)
            return false;
    }
    return key_table_find(normalizer->stop_words, word) >= 0;
}

/* If every string is dropped, the output is one empty string. */
static bool normalizer_infer(struct node *n, struct error *err)
{
    const struct normalizer *normalizer = n->compiled;
    const struct tensor *x = n->in[0];
    if (x->shape.rank != 1 && (x->shape.rank != 2 || x->shape.dims[0] != 1))
        return fail(err, ERR_INVALID, "expected an input of shape [C] or [1,C], got %s",
                    shape_text(&x->shape).chars);
    n->out[0]->shape = x->shape;
    if (!normalizer->stop_words || tensor_count(x) == 0)
        return true;
    int64_t kept = 0;
    for (int64_t i = 0; i < tensor_count(x); i++)
        kept += !is_stop_word(normalizer, polled_string(x, i));
    n->out[0]->shape.dims[x->shape.rank - 1] = MAX(kept, 1);
    return true;
}

static bool write_changed(const struct descriptor *d, int64_t from, int64_t to, struct error *err)
{
    const struct normalizer *normalizer = d->node.compiled;
    const struct tensor *y = d->node.out[0];
    struct string text;
    if (!read_text(d->node.in[0], from, &text, err))
        return false;
    /* Few characters change their length, so the first try nearly always fits. */
    for (size_t length = text.length, room = SIZE_MAX; length != room;) {
        room = length;
        char *bytes = tensor_new_string(y, to, room, d->heap, err);
        if (!bytes)
            return false;
        length = change_case(text, normalizer->action, normalizer->alphabet, bytes, room);
    }
    return true;
}

static bool normalizer_reference(const struct descriptor *d, struct error *err)
{
    const struct normalizer *normalizer = d->node.compiled;
    const struct tensor *x = d->node.in[0];
    const char **kept = d->node.out[0]->data;
    kept[0] = NULL;
    for (int64_t from = 0, to = 0; from < tensor_count(x); from++) {
        if (is_stop_word(normalizer, polled_string(x, from)))
            continue;
        if (normalizer->action == KEEP_CASE)
            kept[to] = ((const char **)x->data)[from];
        else if (!write_changed(d, from, to, err))
            return false;
        to++;
    }
    return true;
}

static int change_case_row_axis(const struct node *n, int axis, int input)
{
    return axis_of_first_input(axis == n->in[0]->shape.rank - 1, axis, input);
}

static const struct attr_spec normalizer_attrs[] = {
    {"case_change_action", ATTR_STRING, false, CHOICES("NONE", "LOWER", "UPPER")},
    {"is_case_sensitive", ATTR_INT},
    {"locale", ATTR_STRING},
    {"stopwords", ATTR_STRINGS},
    {0},
};

#define NORMALIZER(op_name)                                                                        \
    .name = (op_name), .min_inputs = 1, .max_inputs = 1, .types = TYPE_BIT(DT_STRING),             \
    .attrs = normalizer_attrs, .compile = normalizer_compile, .infer = normalizer_infer,           \
    .reference = normalizer_reference, .flops = flops_of_strings

const struct op op_string_normalizer = {NORMALIZER("StringNormalizer"), .flags = OP_SHAPED_BY_DATA};

const struct op op_change_case = {
    NORMALIZER("ChangeCase"),
    .flags = OP_INTERNAL,
    .row_axis = change_case_row_axis,
};
