/* RegexFullMatch. A string that is not UTF-8 matches nothing. */
#include <inttypes.h>

#include "ops/elementwise/map.h"
#include "ops/op.h"
#include "ops/strings/regex.h"
#include "ops/strings/utf8.h"

static const void *full_match_compile(const struct node *n, struct arena *arena, struct error *err)
{
    return regex_compile(attr_string(n, "pattern", ""), arena, err);
}

static bool full_match_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct matcher matcher;
    matcher_init(&matcher);
    uint8_t *answers = n->out[0]->data;
    for (int64_t i = 0, count = tensor_count(n->in[0]); i < count; i++) {
        const struct string text = polled_string(n->in[0], i);
        bool matches = false;
        matcher_begin(&matcher, text);
        if (string_is_text(text) &&
            !regex_matches_whole(n->compiled, &matcher, text, &matches, err))
            return wrap(err, "string %" PRId64, i);
        answers[i] = matches;
    }
    return true;
}

const struct op op_regex_full_match = {
    .name = "RegexFullMatch",
    ONE_OPERAND,
    .types = TYPE_BIT(DT_STRING),
    .attrs = ATTRS({"pattern", ATTR_STRING, true}),
    .check = check_predicate,
    .compile = full_match_compile,
    .reference = full_match_reference,
    .row_axis = rows_broadcast,
    .flops = flops_of_strings,
};
