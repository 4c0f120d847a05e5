#include "runtime/diagnosis/mixture.h"

#include "runtime/graph/layer_names.h"

struct choice *mixture_find(const struct mixture *mixture, const char *layer_name)
{
    char cut[NODE_NAME_BYTES];
    return map_get(&mixture->by_name, node_name_of(layer_name, cut));
}

struct choice *mixture_add(struct mixture *mixture, const struct layer *layer)
{
    struct choice *choice = mixture_find(mixture, layer->node.name);
    if (choice)
        return choice;
    char cut[NODE_NAME_BYTES];
    char *name = arena_string(mixture->arena, node_name_of(layer->node.name, cut));
    struct choice **grown =
        arena_grow(mixture->arena, mixture->choices, mixture->count, sizeof(struct choice *));
    choice = arena_alloc(mixture->arena, sizeof *choice);
    if (!name || !grown || !choice || !map_put(&mixture->by_name, name, choice))
        return NULL;
    *choice = (struct choice){name, layer->node.op->name, .narrow = mixture->base.precision};
    grown[mixture->count++] = choice;
    mixture->choices = grown;
    return choice;
}

bool mixture_add_plan(struct mixture *mixture, const struct profile *plan)
{
    for (struct profile_walk walk = {plan}; profile_walk_on(&walk);)
        if (!walk.layer->inserted && !mixture_add(mixture, walk.layer))
            return false;
    return true;
}

bool mixture_add_survey(struct mixture *mixture, const struct int8_survey *survey,
                        struct error *err)
{
    for (size_t i = 0; i < survey->layer_count; i++) {
        struct choice *choice = mixture_add(mixture, survey->layers[i]);
        if (!choice)
            return fail_memory(err);
        choice->takes_int8 = true;
    }
    return true;
}

bool mixture_complete(struct mixture *mixture, struct error *err)
{
    /* A layer that the caller keeps in fp32 leaves nothing to choose. */
    for (size_t i = 0; i < mixture->base.keep_fp32_count; i++) {
        struct choice *kept = map_get(&mixture->by_name, mixture->base.keep_fp32[i]);
        if (kept)
            kept->op = NULL;
    }
    size_t count = 0;
    for (size_t i = 0; i < mixture->count; i++)
        if (mixture->choices[i]->op)
            mixture->choices[count++] = mixture->choices[i];
    mixture->count = count;
    mixture->names =
        arena_array(mixture->arena, count + mixture->base.keep_fp32_count, sizeof(char *));
    return mixture->names || fail_memory(err);
}

void choices_set_narrow(struct choice *const *choices, size_t count, bool is_narrow)
{
    for (size_t i = 0; i < count; i++)
        choices[i]->is_narrow = is_narrow;
}

struct program_options mixture_options(const struct mixture *mixture)
{
    struct program_options options = mixture->base;
    const char **names = mixture->names;
    for (size_t i = 0; i < options.keep_fp32_count; i++)
        names[i] = options.keep_fp32[i];
    for (size_t i = 0; i < mixture->count; i++)
        if (!mixture->choices[i]->is_narrow)
            names[options.keep_fp32_count++] = mixture->choices[i]->name;
    options.keep_fp32 = names;

    names += options.keep_fp32_count;
    options.keep_bf16 = names;
    options.keep_bf16_count = 0;
    for (size_t i = 0; i < mixture->count && options.precision == PRECISION_AUTO; i++)
        if (mixture->choices[i]->is_narrow && mixture->choices[i]->narrow == PRECISION_BF16)
            names[options.keep_bf16_count++] = mixture->choices[i]->name;
    return options;
}

struct program *mixture_program(const struct mixture *mixture, const struct program *base,
                                struct error *err)
{
    const struct program_options options = mixture_options(mixture);
    return program_derive(base, &options, err);
}

void mixture_free(struct mixture *mixture)
{
    map_free(&mixture->by_name);
}
