/* The list of all operators. */
#include <string.h>

#include "ops/op.h"

#define OP(id) &op_##id,
const struct op *const op_list[] = {
#include "ops/list.h"
    NULL,
};
#undef OP

const struct op *op_find(const char *name)
{
    for (const struct op *const *op = op_list; *op; op++)
        if (strcmp((*op)->name, name) == 0)
            return *op;
    return NULL;
}
