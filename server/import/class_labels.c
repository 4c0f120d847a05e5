#include "import/class_labels.h"

const struct tensor *class_labels_of(const struct slot *slot)
{
    while (slot->layer && slot->layer->node.op == &op_identity)
        slot = layer_source(slot->layer, 0);
    const bool is_zipped = slot->layer && slot->layer->node.op == &op_zip_map;
    return is_zipped ? attr_find(&slot->layer->node, "labels")->tensor : NULL;
}
