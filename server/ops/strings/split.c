/* StringSplit. The parts are counted for the shape, and then found again. */
#include <utf8proc.h>

#include "ops/movement/operands.h"
#include "ops/op.h"
#include "ops/strings/utf8.h"

enum { PARTS, COUNTS };

struct splitting {
    struct string rest;
    struct string delimiter; /* empty for runs of white space */
    int64_t splits_left;     /* negative for no limit */
    bool is_done;
};

static bool is_white_space(int32_t point)
{
    if (point < 0x80)
        return point == ' ' || (point >= '\t' && point <= '\r');
    const utf8proc_category_t category = utf8proc_category(point);
    return point == 0x85 || category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
           category == UTF8PROC_CATEGORY_ZP;
}

/* The end of the run of white space, or of other characters, that starts at an offset. */
static size_t end_of_run(struct string text, size_t at, bool of_space)
{
    while (at < text.length) {
        int32_t point;
        const size_t length = decode_character(text, at, &point);
        if (is_white_space(point) != of_space)
            break;
        at += length;
        checkpoint_poll(1);
    }
    return at;
}

static bool next_word(struct splitting *s, struct string *part)
{
    const size_t start = end_of_run(s->rest, 0, true);
    size_t end = end_of_run(s->rest, start, false);
    /* The last part takes all the words that are left. */
    for (size_t next;
         s->splits_left == 0 && (next = end_of_run(s->rest, end, true)) < s->rest.length;)
        end = end_of_run(s->rest, next, false);
    *part = substring(s->rest, start, end);
    s->rest = substring(s->rest, end, s->rest.length);
    return part->length > 0;
}

/* The offset of the first delimiter, or else the length of the text. */
static size_t find_delimiter(struct string text, struct string delimiter)
{
    const size_t stride = MAX(POLLED_BYTES, delimiter.length);
    for (size_t start = 0; start < text.length; start += stride) {
        const size_t window = MIN(text.length - start, stride + delimiter.length - 1);
        const char *found = memmem(text.bytes + start, window, delimiter.bytes, delimiter.length);
        checkpoint_poll(1 + (found ? found - (text.bytes + start) : (int64_t)window));
        if (found)
            return (size_t)(found - text.bytes);
    }
    return text.length;
}

static bool next_field(struct splitting *s, struct string *part)
{
    if (s->is_done)
        return false;
    const size_t end = s->splits_left ? find_delimiter(s->rest, s->delimiter) : s->rest.length;
    *part = substring(s->rest, 0, end);
    s->is_done = end == s->rest.length;
    if (!s->is_done)
        s->rest = substring(s->rest, end + s->delimiter.length, s->rest.length);
    return true;
}

static bool next_part(struct splitting *s, struct string *part)
{
    const bool found = s->delimiter.length ? next_field(s, part) : next_word(s, part);
    s->splits_left -= s->splits_left > 0;
    return found;
}

static struct splitting rule_of(const struct node *n)
{
    return (struct splitting){.delimiter = string_of(attr_string(n, "delimiter", "")),
                              .splits_left = attr_int(n, "maxsplit", -1)};
}

/* As in ONNX Runtime, an empty string has no parts. */
static struct splitting begin_splitting(struct splitting rule, struct string text)
{
    rule.rest = text;
    rule.is_done = text.length == 0;
    return rule;
}

static bool string_split_check(struct node *n, struct error *err)
{
    (void)err;
    if (n->output_count > COUNTS)
        n->out[COUNTS]->type = DT_I64;
    return true;
}

static bool string_split_infer(struct node *n, struct error *err)
{
    const struct splitting rule = rule_of(n);
    int64_t most = 0;
    FOR_EACH_POLLED (i, tensor_count(n->in[0])) {
        struct splitting s = begin_splitting(rule, tensor_get_string(n->in[0], i));
        int64_t count = 0;
        for (struct string part; next_part(&s, &part);)
            count++;
        most = MAX(most, count);
    }
    return infer_like_input(n, err) &&
           shape_append(&n->out[PARTS]->shape, &(struct shape){1, {most}}, 0, 1, err);
}

static bool string_split_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const struct tensor *parts = n->out[PARTS];
    const int64_t width = parts->shape.dims[parts->shape.rank - 1];
    const struct splitting rule = rule_of(n);
    if (width > 0)
        polled_fill(parts->data, 0, tensor_bytes(parts));
    FOR_EACH_POLLED (i, tensor_count(n->in[0])) {
        struct splitting s = begin_splitting(rule, tensor_get_string(n->in[0], i));
        int64_t count = 0;
        for (struct string part; next_part(&s, &part); count++)
            if (!tensor_set_string(parts, i * width + count, part, d->heap, err))
                return false;
        if (n->output_count > COUNTS)
            tensor_set_int(n->out[COUNTS], i, count);
    }
    return true;
}

const struct op op_string_split = {
    .name = "StringSplit",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 2,
    .flags = OP_SHAPED_BY_DATA,
    .types = TYPE_BIT(DT_STRING),
    .attrs = ATTRS({"delimiter", ATTR_STRING}, {"maxsplit", ATTR_INT}),
    .check = string_split_check,
    .infer = string_split_infer,
    .reference = string_split_reference,
    .flops = flops_of_strings,
};
