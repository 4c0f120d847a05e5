#include "ops/strings/utf8.h"

#include <inttypes.h>
#include <utf8proc.h>

size_t decode_beyond_ascii(struct string value, size_t at, int32_t *point)
{
    checkpoint_poll(4);
    const utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)value.bytes + at,
                                                     (utf8proc_ssize_t)(value.length - at), point);
    if (length > 0)
        return (size_t)length;
    *point = -1;
    return 1;
}

bool string_is_text(struct string value)
{
    int32_t point = 0;
    for (size_t at = 0; at < value.length && point >= 0;) {
        uint64_t word = UINT64_MAX;
        if (value.length - at >= sizeof word)
            memcpy(&word, value.bytes + at, sizeof word);
        const bool is_ascii = !(word & UINT64_C(0x8080808080808080));
        at += is_ascii ? sizeof word : decode_character(value, at, &point);
        checkpoint_poll(1);
    }
    return point >= 0;
}

bool read_text(const struct tensor *tensor, int64_t index, struct string *text, struct error *err)
{
    *text = polled_string(tensor, index);
    return string_is_text(*text) ||
           fail(err, ERR_INVALID, "string %" PRId64 " is not valid UTF-8", index);
}
