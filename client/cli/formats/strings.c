#include "cli/formats/strings.h"

#include <math.h>
#include <string.h>

#include "cli/formats/element.h"
#include "cli/pool.h"

const struct inferd_string *strings_of(const struct inferd_tensor *tensor)
{
    size_t count = element_count(tensor);
    struct inferd_string *strings = pool_array(count, sizeof *strings);
    for (size_t i = 0, offset = 0; i < count; i++)
        inferd_strings_next(tensor, &offset, &strings[i]);
    return strings;
}

bool strings_store(struct inferd_tensor *tensor, const struct inferd_string *strings)
{
    size_t count = element_count(tensor);
    tensor->type = INFERD_BYTES;
    tensor->size = inferd_strings_pack(strings, count, NULL, 0);
    if (tensor->size > INT32_MAX)
        return refuse_too_large(tensor);
    void *data = pool_array(tensor->size, 1);
    inferd_strings_pack(strings, count, data, tensor->size);
    tensor->data = data;
    return true;
}

bool word_as_number(struct inferd_string word, long double *number)
{
    static const struct {
        const char *text;
        float value;
    } words[] = {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        *number = words[i].value;
        if (word.size == strlen(words[i].text) && memcmp(word.data, words[i].text, word.size) == 0)
            return true;
    }
    return false;
}
