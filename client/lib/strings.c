/* The data of a tensor of strings: each string follows its length, as 32 bits. */
#include <inferd/client.h>
#include <string.h>

size_t inferd_strings_pack(const struct inferd_string *strings, size_t count, void *data,
                           size_t capacity)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        if (strings[i].size > INT32_MAX ||
            __builtin_add_overflow(size, sizeof(uint32_t) + strings[i].size, &size))
            return SIZE_MAX;
    if (!data || size > capacity)
        return size;
    for (size_t i = 0; i < count; i++) {
        const uint32_t length = (uint32_t)strings[i].size;
        data = mempcpy(data, &length, sizeof length);
        if (length > 0)
            data = mempcpy(data, strings[i].data, length);
    }
    return size;
}

bool inferd_strings_next(const struct inferd_tensor *tensor, size_t *offset,
                         struct inferd_string *string)
{
    uint32_t length = 0;
    if (tensor->type != INFERD_BYTES || !tensor->data || *offset > tensor->size ||
        tensor->size - *offset < sizeof length)
        return false;
    const char *prefix = (const char *)tensor->data + *offset;
    memcpy(&length, prefix, sizeof length);
    if (length > tensor->size - *offset - sizeof length)
        return false;
    *string = (struct inferd_string){prefix + sizeof length, length};
    *offset += sizeof length + length;
    return true;
}
