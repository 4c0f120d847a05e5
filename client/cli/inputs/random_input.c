#include "cli/inputs/random_input.h"

#include <math.h>

#include "cli/formats/element.h"
#include "cli/formats/strings.h"
#include "cli/problem.h"

enum { WORD_LENGTH = 6, LETTERS = 26 };

/* Knuth's 64-bit linear congruential generator; its top 24 bits, in [0, 1). */
double next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return ldexp((double)(*state >> 40), -24);
}

/* Wide integers are often indices or masks, for which only 0 and 1 are sure to be valid. */
static long double random_element(const struct inferd_tensor *input, uint64_t *state)
{
    double unit = next_random(state);
    if (type_is_float(input->type))
        return input->type == INFERD_FP8_E8M0 ? 1 - unit : unit; /* that type has no zero */
    if (inferd_type_size(input->type) > 1 && !input->quantization)
        return unit < 0.5;
    long double lowest = type_lowest(input->type);
    return lowest + floorl(unit * (type_highest(input->type) - lowest + 1));
}

static bool random_words(struct inferd_tensor *tensor, uint64_t *state)
{
    if (!(tensor_element_count(tensor) * (sizeof(uint32_t) + WORD_LENGTH) <= INT32_MAX))
        return refuse_too_large(tensor);
    size_t count = element_count(tensor);
    char *letters = pool_array(count, WORD_LENGTH);
    struct inferd_string *words = pool_array(count, sizeof *words);
    for (size_t i = 0; i < count * WORD_LENGTH; i++)
        letters[i] = (char)('a' + (int)(next_random(state) * LETTERS));
    for (size_t i = 0; i < count; i++)
        words[i] = (struct inferd_string){letters + i * WORD_LENGTH, WORD_LENGTH};
    return strings_store(tensor, words);
}

bool random_input(const struct inferd_tensor *input, uint64_t *state, struct inferd_tensor *tensor)
{
    if (input->rank == INFERD_RANK_UNKNOWN)
        return problem("input \"%s\" has no declared shape, so no data can be made up",
                       input->name) ||
               advise("Give it with --input %s=FILE, or give its --shape.", input->name);
    int64_t *shape = pool_array((size_t)input->rank, sizeof *shape);
    for (int32_t i = 0; i < input->rank; i++)
        shape[i] = input->shape[i] == INFERD_DIM_FREE ? 1 : input->shape[i];
    *tensor = (struct inferd_tensor){input->name, input->type, input->rank, shape};
    if (input->type == INFERD_BYTES)
        return random_words(tensor, state);
    void *data = tensor_allocate(tensor);
    for (size_t i = 0; data && i < element_count(tensor); i++)
        element_set(tensor->type, data, i, random_element(input, state));
    return data != NULL;
}
