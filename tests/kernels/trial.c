#include "trial.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ops/tensor/codec.h"

void trial_begin(struct trial *t, uint64_t seed)
{
    *t = (struct trial){.out = {&t->output, &t->later_outputs[0], &t->later_outputs[1]},
                        .seed = seed,
                        .random = seed};
    t->node = (struct node){
        .name = "trial", .output_count = 1, .in = t->in, .out = t->out, .attrs = t->attrs};
}

void trial_end(struct trial *t)
{
    for (size_t i = 0; i < t->buffer_count; i++)
        munmap(t->buffers[i].mapping, t->buffers[i].mapped);
    arena_free(&t->arena);
}

static void describe_attr(const struct attr *attr, struct text *text)
{
    text_add(text, " %s=", attr->name);
    if (attr->kind == ATTR_INT)
        text_add(text, "%" PRId64, attr->i);
    if (attr->kind == ATTR_FLOAT)
        text_add(text, "%g", attr->f);
    if (attr->kind == ATTR_STRING)
        text_add(text, "%s", attr->s);
    for (size_t i = 0; attr->kind == ATTR_INTS && i < attr->count; i++)
        text_add(text, "%s%" PRId64, i ? "," : "", attr->ints[i]);
}

void trial_describe(const struct trial *t, struct text *text)
{
    const struct node *n = &t->node;
    text_add(text, "%s", n->op ? n->op->name : "?");
    for (int i = 0; i < n->input_count; i++)
        if (n->in[i])
            text_add(text, " %s%s%s", n->in[i]->is_constant ? "constant " : "",
                     dtype_name(n->in[i]->type), shape_text(&n->in[i]->shape).chars);
    for (int i = 0; i < n->attr_count; i++)
        describe_attr(&n->attrs[i], text);
    text_add(text, "%s%s", n->epilogue.bias ? " +bias" : "",
             n->epilogue.residual ? " +residual" : "");
    if (n->epilogue.clamps)
        text_add(text, " clamp=%g,%g", n->epilogue.low, n->epilogue.high);
    if (n->epilogue.activation)
        text_add(text, " +%s", n->epilogue.activation->op->name);
}

void trial_fail(const struct trial *t, const char *format, ...)
{
    struct text text = {0};
    trial_describe(t, &text);
    fprintf(stderr, "seed %" PRIu64 ": %s\n    ", t->seed, text.chars);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _Exit(EXIT_FAILURE);
}

/* The top bits of a linear congruential generator, with Knuth's constants. */
double pick_real(struct trial *t, double low, double high)
{
    t->random = t->random * 6364136223846793005U + 1442695040888963407U;
    return low + (high - low) * (double)(t->random >> 11) * 0x1p-53;
}

int64_t pick(struct trial *t, int64_t low, int64_t high)
{
    return low + (int64_t)pick_real(t, 0, (double)(high - low + 1));
}

bool one_in(struct trial *t, int64_t chances)
{
    return pick(t, 1, chances) == 1;
}

void *trial_buffer(struct trial *t, size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t usable = round_up(size + CACHE_LINE, page);
    char *mapping = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (t->buffer_count == TRIAL_BUFFERS || mapping == MAP_FAILED ||
        mprotect(mapping + page, usable, PROT_READ | PROT_WRITE) != 0)
        trial_fail(t, "cannot map a buffer of %zu bytes", size);
    memset(mapping + page, TRIAL_FILLER, usable);
    /* Mostly at the end, as that is where loops go wrong. */
    char *data = mapping + page + (t->seed % 5 == 0 ? 0 : usable - size);
    t->buffers[t->buffer_count++] = (struct guarded){mapping, data, usable + 2 * page, size};
    return data;
}

void trial_check_guards(const struct trial *t)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < t->buffer_count; i++) {
        const struct guarded *buffer = &t->buffers[i];
        const bool at_start = buffer->data == buffer->mapping + page;
        const char *guard = at_start ? buffer->data + buffer->size : buffer->data - CACHE_LINE;
        for (size_t at = 0; at < CACHE_LINE; at++)
            if ((uint8_t)guard[at] != TRIAL_FILLER)
                trial_fail(t, "wrote %s a buffer of %zu bytes", at_start ? "after" : "before",
                           buffer->size);
    }
}

struct tensor *trial_input(struct trial *t, int index, enum dtype type, struct shape shape,
                           double range)
{
    struct tensor *tensor = t->in[index] = &t->inputs[index];
    t->node.input_count = MAX(t->node.input_count, index + 1);
    *tensor = (struct tensor){.type = type, .shape = shape};
    tensor->data = trial_buffer(t, tensor_bytes(tensor));
    for (int64_t i = tensor_count(tensor) - 1; i >= 0; i--)
        tensor_set(tensor, i, pick_real(t, -range, range));
    return tensor;
}

void trial_make_constant(struct tensor *tensor)
{
    tensor->is_constant = true;
}

void trial_int(struct trial *t, const char *name, int64_t value)
{
    t->attrs[t->node.attr_count++] = (struct attr){name, ATTR_INT, .i = value};
}

void trial_float(struct trial *t, const char *name, float value)
{
    t->attrs[t->node.attr_count++] = (struct attr){name, ATTR_FLOAT, .f = value};
}

void trial_string(struct trial *t, const char *name, const char *value)
{
    t->attrs[t->node.attr_count++] = (struct attr){name, ATTR_STRING, .s = value};
}

static void *copy_of(struct trial *t, const void *source, size_t size)
{
    void *copy = arena_copy(&t->arena, source, size);
    if (!copy)
        trial_fail(t, "out of memory");
    return copy;
}

void trial_ints(struct trial *t, const char *name, const int64_t *values, size_t count)
{
    t->attrs[t->node.attr_count++] =
        (struct attr){name, ATTR_INTS, count, .ints = copy_of(t, values, count * sizeof *values)};
}

struct trial_quant trial_quantise(struct trial *t, struct tensor *tensor, int axis, double scale,
                                  int64_t zero_point)
{
    const size_t count = axis < 0 ? 1 : (size_t)tensor->shape.dims[axis];
    float *scales = arena_array(&t->arena, count, sizeof *scales);
    int32_t *zero_points = arena_array(&t->arena, count, sizeof *zero_points);
    if (!scales || !zero_points)
        trial_fail(t, "out of memory");
    for (size_t i = 0; i < count; i++) {
        scales[i] = (float)scale;
        zero_points[i] = (int32_t)zero_point;
    }
    const struct quant quant = {count, MAX(axis, 0), scales, zero_points};
    tensor->quant = copy_of(t, &quant, sizeof quant);
    return (struct trial_quant){scales, zero_points, count};
}

void trial_infer(struct trial *t, const struct op *op)
{
    struct error err;
    t->node.op = op;
    bool ok = node_check(&t->node, &err);
    if (ok && op->compile) {
        t->node.compiled = op->compile(&t->node, &t->arena, &err);
        ok = t->node.compiled != NULL;
    }
    if (!ok || !node_infer(&t->node, &err))
        trial_fail(t, "the case is not valid: %s", err.message);
}

struct lender {
    struct preparation preparation;
    struct trial *trial;
};

static const void *pack(struct preparation *preparation, const struct tensor *constant,
                        const struct packing *packing, struct error *err)
{
    (void)err;
    struct trial *t = CONTAINER_OF(preparation, struct lender, preparation)->trial;
    void *packed = trial_buffer(t, round_up(packing->bytes, CACHE_LINE));
    packing->pack(packing, constant, packed);
    return packed;
}

struct workload trial_prepare(struct trial *t, const struct kernels *kernels, int threads)
{
    struct lender lender = {{&t->arena, threads, pack}, t};
    struct workload workload = {0};
    struct error err;
    if (tuned_prepare_with(kernels, &lender.preparation, &t->node, &workload, &err))
        return workload;
    if (!t->may_decline || err.code != ERR_UNSUPPORTED)
        trial_fail(t, "no tuned workload: %s", err.message);
    return workload_reference(&t->node);
}

struct descriptor trial_descriptor(struct trial *t, const struct workload *workload,
                                   struct team *team)
{
    struct descriptor d = {t->node, trial_buffer(t, round_up(workload->scratch, CACHE_LINE)), team};
    d.node.in = copy_of(t, t->in, sizeof t->in);
    d.node.out = copy_of(t, t->out, sizeof t->out);
    for (int i = 0; i < d.node.input_count; i++) {
        if (!t->in[i])
            continue;
        d.node.in[i] = copy_of(t, t->in[i], sizeof(struct tensor));
        if (workload->absorbed_inputs & INPUT_BIT(i))
            d.node.in[i]->data = NULL;
    }
    for (int i = 0; i < d.node.output_count; i++) {
        d.node.out[i] = copy_of(t, t->out[i], sizeof(struct tensor));
        d.node.out[i]->data = trial_buffer(t, tensor_bytes(t->out[i]));
    }
    return d;
}

void trial_run(const struct trial *t, const struct workload *workload, const struct descriptor *d)
{
    struct error err;
    if (!workload->run(workload->state, d, &err))
        trial_fail(t, "%s failed: %s", workload->kernel, err.message);
}
