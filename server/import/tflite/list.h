/* TensorFlow's tensor lists, each as one tensor with its items along the first axis. See
 * ops/tflite/list_write.c. */
#pragma once

#include "import/tflite/lowering.h"

/* How a value came from another list by the writing of one item. */
struct tfl_list_write {
    struct tfl_value *list, *item;
    struct tfl_value *index; /* NULL if the item is appended */
    size_t reads;            /* how many of the list's readers are part of the write */
    bool has_list_axis;      /* the item has it already, with size 1 */
    bool grows;              /* an index past the end lengthens the list */
};

/* The item, without the list's axis. */
struct slot *tfl_written_item(struct tfl_op *o, const struct tfl_list_write *write);

/* Does such a write for each of `items`, from index 0 on. */
struct slot *tfl_write_all(struct tfl_op *o, struct slot *list, const struct tfl_list_write *write,
                           struct slot *items);

/* For a CONCATENATION: the result if it is how converters write an item; otherwise NULL. */
struct slot *tfl_lower_spliced_item(struct tfl_op *o);
