#include "serving/model_source.h"

#include <stdlib.h>

struct model_source *model_source_new(void)
{
    struct model_source *source = calloc(1, sizeof *source);
    if (source) {
        inferd__state__stored_version__init(&source->files);
        atomic_init(&source->references, 1);
    }
    return source;
}

struct model_source *model_source_ref(struct model_source *source)
{
    atomic_fetch_add_explicit(&source->references, 1, memory_order_relaxed);
    return source;
}

void model_source_unref(struct model_source *source)
{
    if (!source || atomic_fetch_sub_explicit(&source->references, 1, memory_order_acq_rel) != 1)
        return;
    for (size_t i = 0; i < source->other_count; i++)
        model_unref(source->others[i].model);
    decoder_free(&source->decoder);
    free(source);
}
