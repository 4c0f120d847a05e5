#include "ops/strings/elements.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/number.h"

enum { MOST_NUMBER_BYTES = 1023 };

double flops_of_strings(const struct node *n)
{
    return (double)tensor_count(n->in[0]) * 4096 + (double)tensor_count(n->out[0]);
}

bool node_has_strings(const struct node *n)
{
    for (int i = 0; i < n->input_count; i++)
        if (n->in[i] && n->in[i]->type == DT_STRING)
            return true;
    for (int i = 0; i < n->output_count; i++)
        if (n->out[i]->type == DT_STRING)
            return true;
    return false;
}

/* Floats get eight significant digits, as in ONNX Runtime. */
static struct string print_number(const struct tensor *from, int64_t index, char *room, size_t size)
{
    int length;
    if (domain_of(from) == DOMAIN_REAL) {
        const double value = tensor_get(from, index);
        if (!isfinite(value))
            return string_of(isnan(value) ? "NaN" : value < 0 ? "-INF" : "INF");
        length = snprintf(room, size, "%.8g", value);
    } else if (from->type == DT_U64) {
        length = snprintf(room, size, "%" PRIu64, (uint64_t)tensor_get_int(from, index));
    } else {
        length = snprintf(room, size, "%" PRId64, tensor_get_int(from, index));
    }
    return (struct string){room, (size_t)length};
}

/* As in ONNX Runtime, the number is read from the start of the text and the rest is ignored, so
 * that "100.5" is the integer 100. An integer must fit 64 bits, and then wraps as in any Cast. */
static bool parse_number(struct string value, const struct tensor *to, int64_t index,
                         struct error *err)
{
    if (value.length > MOST_NUMBER_BYTES)
        return fail(err, ERR_INVALID,
                    "element %" PRId64 " has %zu bytes, and a number may have at most %d", index,
                    value.length, MOST_NUMBER_BYTES);
    char text[MOST_NUMBER_BYTES + 1];
    *(char *)mempcpy(text, value.bytes, value.length) = '\0';
    char *end = text;
    bool fits = true;
    if (domain_of(to) == DOMAIN_REAL) {
        tensor_set(to, index, strtod(text, &end));
    } else {
        errno = 0;
        const bool is_signed = domain_of(to) == DOMAIN_SIGNED;
        const int64_t whole =
            is_signed ? strtoll(text, &end, 10) : (int64_t)strtoull(text, &end, 10);
        fits = errno != ERANGE;
        tensor_set_int(to, index, whole);
    }
    return (end != text && fits) ||
           fail(err, ERR_INVALID,
                "element %" PRId64 " is \"%.60s\", which is not a number of type %s", index, text,
                dtype_name(to->type));
}

static bool cast_strings(const struct descriptor *d, struct error *err)
{
    enum { CONVERSION_WORK = 64 };
    const struct tensor *from = d->node.in[0], *to = d->node.out[0];
    if (from->type == to->type) {
        polled_copy(to->data, from->data, tensor_bytes(to));
        return true;
    }
    bool ok = true;
    for (int64_t i = 0, count = tensor_count(to); ok && i < count; i++) {
        char room[32];
        checkpoint_poll(CONVERSION_WORK);
        if (to->type == DT_STRING)
            ok = tensor_set_string(to, i, print_number(from, i, room, sizeof room), d->heap, err);
        else
            ok = parse_number(polled_string(from, i), to, i, err);
    }
    return ok;
}

static void equal_strings(const struct tensor *a, const struct tensor *b, const struct tensor *y)
{
    const struct broadcast walk =
        broadcast_make(&y->shape, (const struct shape *[]){&a->shape, &b->shape}, 2);
    struct broadcast_cursor at = broadcast_seek(&walk, 0);
    uint8_t *answers = y->data;
    for (int64_t i = 0, count = tensor_count(y); i < count; i++, broadcast_advance(&walk, &at, 1))
        answers[i] =
            string_equal(polled_string(a, at.offsets[0]), tensor_get_string(b, at.offsets[1]));
}

static void choose_strings(struct tensor *const *in, const struct tensor *y)
{
    const struct broadcast walk = broadcast_make(
        &y->shape, (const struct shape *[]){&in[0]->shape, &in[1]->shape, &in[2]->shape}, 3);
    struct broadcast_cursor at = broadcast_seek(&walk, 0);
    const uint8_t *conditions = in[0]->data;
    const char **chosen = y->data;
    FOR_EACH_POLLED (i, tensor_count(y)) {
        const int source = conditions[at.offsets[0]] ? 1 : 2;
        chosen[i] = ((const char **)in[source]->data)[at.offsets[source]];
        broadcast_advance(&walk, &at, 1);
    }
}

bool map_strings(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    if (n->op == &op_equal)
        equal_strings(n->in[0], n->in[1], n->out[0]);
    else if (n->op == &op_where)
        choose_strings(n->in, n->out[0]);
    else
        return cast_strings(d, err);
    return true;
}
