#include "repository/config/labels.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/checked.h"
#include "base/text.h"
#include "ops/tensor/codec.h"
#include "ops/tensor/strings.h"
#include "repository/config/config.h"

bool labels_parse(struct port_view *view, const void *data, size_t size, struct arena *arena,
                  struct error *err)
{
    const char *start = size ? data : "";
    if (!text_skip_mark(&start, &size, err))
        return false;
    if (memchr(start, '\0', size))
        return fail(err, ERR_INVALID, "it is not text: it holds a NUL");
    char *text = arena_printf(arena, "%.*s", (int)size, start);
    if (!text)
        return fail_memory(err);
    utf8_repair(text);
    for (size_t count = 0; *text;) {
        view->labels = arena_grow(arena, view->labels, count, sizeof *view->labels);
        if (!view->labels)
            return fail_memory(err);
        const char *label = text + strspn(text, " \t");
        view->labels[count++] = label;
        char *end = text + strcspn(text, "\r\n");
        text = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        while (end > label && (end[-1] == ' ' || end[-1] == '\t'))
            end--;
        *end = '\0';
        if (*label)
            view->label_count = count;
    }
    return true;
}

bool labels_from_model(struct port_view *view, const struct tensor *labels, struct arena *arena,
                       struct error *err)
{
    view->label_count = (size_t)tensor_count(labels);
    view->labels = arena_array(arena, view->label_count, sizeof *view->labels);
    if (!view->labels)
        return fail_memory(err);
    for (int64_t i = 0; i < tensor_count(labels); i++) {
        char *label;
        if (labels->type == DT_STRING) {
            const struct string text = tensor_get_string(labels, i);
            label = arena_printf(arena, "%.*s", (int)MIN(text.length, INT32_MAX), text.bytes);
        } else {
            label = arena_printf(arena, "%" PRId64, tensor_get_int(labels, i));
        }
        if (!label)
            return fail_memory(err);
        utf8_repair(label);
        view->labels[i] = label;
    }
    return true;
}

static bool starts_with_no_class(const struct port_view *view)
{
    const char *first = view->labels[0];
    return strcasestr(first, "background") || strcasecmp(first, "dummy") == 0 ||
           strcmp(first, "???") == 0;
}

const char *const *labels_for(const struct port_view *view, int64_t class_count, struct error *err)
{
    if (view->label_count == (uint64_t)class_count)
        return view->labels;
    if (view->label_count == (uint64_t)class_count + 1 && starts_with_no_class(view))
        return view->labels + 1;
    return fail_null(err, ERR_INVALID, "there are %zu labels for %" PRId64 " classes",
                     view->label_count, class_count);
}

bool labels_check(const struct port_view *view, bool batched, struct error *err)
{
    if (view->label_count == 0)
        return fail(err, ERR_INVALID, "it has no labels");
    int64_t fixed = 1; /* the product of the dimensions that are not free */
    bool varies = !view->has_shape;
    for (int axis = batched; view->has_shape && axis < view->shape.rank; axis++) {
        if (view->shape.dims[axis] == FREE_DIM)
            varies = true;
        else if (!checked_mul(fixed, view->shape.dims[axis], &fixed))
            fixed = INT64_MAX;
    }
    /* Free dimensions may multiply that by any number, so try the one that the labels suggest. */
    const int64_t times = varies && fixed > 0 ? (int64_t)view->label_count / fixed : 1;
    return labels_for(view, MAX(times, 1) * fixed, err) != NULL;
}
