#include "ops/flow/container.h"

#include <inttypes.h>

#include "ops/ledger.h"
#include "ops/polled.h"
#include "ops/tensor/strings.h"

/* An element is a blob that starts with its tensor. The values follow, at this offset. */
enum { ELEMENT_HEADER = (sizeof(struct tensor) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE };

enum { LEAST_CAPACITY = 4 };

struct element_list {
    int64_t count, capacity;
    struct blob *elements[];
};

bool node_makes_containers(const struct node *n)
{
    for (int i = 0; i < n->output_count; i++)
        if (tensor_is_container(n->out[i]))
            return true;
    return false;
}

bool node_has_containers(const struct node *n)
{
    for (int i = 0; i < n->input_count; i++)
        if (tensor_is_container(n->in[i]))
            return true;
    return node_makes_containers(n);
}

bool type_equal(const struct tensor *a, const struct tensor *b)
{
    return a->type == b->type &&
           (!tensor_is_container(a) ||
            (a->held_type == b->held_type && a->holds_sequence == b->holds_sequence));
}

void type_copy(struct tensor *to, const struct tensor *from)
{
    to->type = from->type;
    to->held_type = from->held_type;
    to->holds_sequence = from->holds_sequence;
}

struct text type_text(const struct tensor *tensor)
{
    struct text text = {0};
    if (tensor->type == DT_OPTIONAL)
        text_add(&text, "an optional %s", tensor->holds_sequence ? "sequence of " : "");
    else if (tensor->type == DT_SEQUENCE)
        text_add(&text, "a sequence of ");
    text_add(&text, "%s",
             dtype_name(tensor_is_container(tensor) ? tensor->held_type : tensor->type));
    return text;
}

bool require_holdable(const struct node *n, int input, struct error *err)
{
    if (n->in[input]->quant)
        return fail(err, ERR_UNSUPPORTED, "input %d is quantised; dequantise it first", input);
    return require_type(n, input, TYPES_MOVABLE, err);
}

bool held_type_from_attr(struct node *n, struct error *err)
{
    const int64_t type = attr_int(n, "dtype", DT_F32);
    if (!dtype_is_valid(type) || !dtype_in((enum dtype)type, TYPES_MOVABLE))
        return fail(err, ERR_UNSUPPORTED, "a container cannot hold tensors of type %" PRId64, type);
    n->out[0]->held_type = (enum dtype)type;
    return true;
}

bool infer_scalar(struct node *n, struct error *err)
{
    (void)err;
    n->out[0]->shape = (struct shape){0};
    return true;
}

static struct element_list *list_of(const struct tensor *sequence)
{
    return sequence->blob->data;
}

int64_t sequence_length(const struct tensor *sequence)
{
    return (struct blob **)sequence->data - list_of(sequence)->elements;
}

const struct tensor *sequence_at(const struct tensor *sequence, int64_t index)
{
    return list_of(sequence)->elements[index]->data;
}

static void shorten(struct element_list *list, int64_t count)
{
    while (list->count > count)
        blob_unref(list->elements[--list->count]);
}

static void release_list(struct blob *blob)
{
    shorten(blob->data, 0);
    ledger_release_blob(blob);
}

bool sequence_start(struct tensor *sequence, int64_t capacity, struct heap *heap, struct error *err)
{
    capacity = MAX(capacity, LEAST_CAPACITY);
    const size_t size = sizeof(struct element_list) + (size_t)capacity * sizeof(struct blob *);
    sequence->blob = ledger_new_blob(ledger_of(heap), size, err);
    if (!sequence->blob)
        return false;
    sequence->blob->release = release_list;
    *list_of(sequence) = (struct element_list){.capacity = capacity};
    sequence->data = list_of(sequence)->elements;
    return true;
}

void container_pass_on(const struct node *n)
{
    struct tensor *in = n->in[0];
    n->out[0]->data = in->data;
    n->out[0]->blob = in->blob;
    if (attr_find(n, LAST_READER))
        in->blob = NULL;
    else
        blob_ref(in->blob);
}

/* Gives the sequence a list that ends where it does, has room for `more`, and may be changed from
 * `index` on. */
static bool make_editable(struct tensor *sequence, int64_t index, int64_t more, struct heap *heap,
                          struct error *err)
{
    struct element_list *list = list_of(sequence);
    const int64_t length = sequence_length(sequence);
    const bool is_alone = atomic_load(&sequence->blob->references) == 1;
    if (is_alone)
        shorten(list, length);
    if ((is_alone || index == list->count) && length + more <= list->capacity)
        return true;

    struct tensor copy;
    if (!sequence_start(&copy, 2 * length, heap, err))
        return false;
    for (int64_t i = 0; i < length; i++)
        list_of(&copy)->elements[i] = blob_ref(list->elements[i]);
    list_of(&copy)->count = length;
    blob_unref(sequence->blob);
    sequence->blob = copy.blob;
    sequence->data = list_of(&copy)->elements + length;
    checkpoint_poll(length);
    return true;
}

const struct tensor *sequence_insert(struct tensor *sequence, int64_t index,
                                     const struct tensor *value, struct heap *heap,
                                     struct error *err)
{
    const size_t bytes = tensor_bytes(value);
    const size_t size = value->data ? tensor_clone_bytes(value) : bytes;
    if (!make_editable(sequence, index, 1, heap, err))
        return NULL;
    struct blob *blob =
        ledger_new_blob(ledger_of(heap), ELEMENT_HEADER + MIN(size, SIZE_MAX / 2), err);
    if (!blob)
        return NULL;
    struct tensor *element = blob->data;
    *element = (struct tensor){value->type, value->shape, .data = (char *)element + ELEMENT_HEADER};

    struct element_list *list = list_of(sequence);
    const int64_t moved = list->count - index;
    memmove(list->elements + index + 1, list->elements + index,
            (size_t)moved * sizeof(struct blob *));
    list->elements[index] = blob;
    sequence->data = list->elements + ++list->count;
    checkpoint_poll(moved + ELEMENT_HEADER);

    if (value->data && value->type == DT_STRING)
        strings_to_wire(value, (char *)element->data + bytes, element->data);
    else if (value->data)
        polled_copy(element->data, value->data, bytes);
    return element;
}

bool sequence_erase(struct tensor *sequence, int64_t index, struct heap *heap, struct error *err)
{
    if (!make_editable(sequence, index, 0, heap, err))
        return false;
    struct element_list *list = list_of(sequence);
    const int64_t moved = --list->count - index;
    blob_unref(list->elements[index]);
    memmove(list->elements + index, list->elements + index + 1,
            (size_t)moved * sizeof(struct blob *));
    sequence->data = list->elements + list->count;
    checkpoint_poll(moved + 1);
    return true;
}

bool keep_strings(const struct tensor *tensor, struct heap *heap, struct error *err)
{
    if (tensor->type != DT_STRING || tensor_count(tensor) == 0)
        return true;
    char *wire = heap_alloc_bytes(heap, strings_wire_size(tensor), err);
    if (wire)
        strings_to_wire(tensor, wire, tensor->data);
    return wire != NULL;
}

bool copy_element(const struct tensor *to, const struct tensor *element, struct heap *heap,
                  struct error *err)
{
    polled_copy(to->data, element->data, tensor_bytes(element));
    return keep_strings(to, heap, err);
}
