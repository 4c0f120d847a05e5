#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PRINTF_LIKE(2, 0) static void append(struct text *text, const char *format, va_list arguments)
{
    size_t room = sizeof text->chars - text->length;
    int wanted = vsnprintf(text->chars + text->length, room, format, arguments);
    if (wanted >= 0 && (size_t)wanted < room) {
        text->length += (size_t)wanted;
        return;
    }
    text->length = sizeof text->chars - 1;
    memcpy(text->chars + sizeof text->chars - sizeof "...", "...", sizeof "...");
}

void text_add(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(text, format, arguments);
    va_end(arguments);
}

void text_add_item(struct text *text, const char *format, ...)
{
    if (text->length)
        text_add(text, ", ");
    va_list arguments;
    va_start(arguments, format);
    append(text, format, arguments);
    va_end(arguments);
}

/* The length of the well-formed sequence that starts here, or 0 (RFC 3629, section 4). */
static size_t sequence_length(const char *string, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)string;
    unsigned lead = bytes[0];
    if (lead < 0x80)
        return 1;
    size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    if (lead < 0xC2 || lead > 0xF4 || length > size)
        return 0;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < low || bytes[1] > high)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
    return length;
}

bool utf8_bytes_are_valid(const char *bytes, size_t size)
{
    for (size_t at = 0; at < size;) {
        size_t length = sequence_length(bytes + at, size - at);
        if (!length)
            return false;
        at += length;
    }
    return true;
}

bool utf8_is_valid(const char *string)
{
    return utf8_bytes_are_valid(string, strlen(string));
}

void utf8_repair(char *string)
{
    for (const char *end = string + strlen(string); string < end;) {
        size_t length = sequence_length(string, (size_t)(end - string));
        if (length)
            string += length;
        else
            *string++ = '?';
    }
}

char *utf8_write(char *out, uint32_t point)
{
    static const uint32_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

char *json_escape(char *out, const char *text, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < length; i++) {
        const unsigned char c = (unsigned char)text[i];
        if (c < ' ') {
            out = mempcpy(out, (char[]){'\\', 'u', '0', '0', digits[c >> 4], digits[c & 15]},
                          JSON_ESCAPE_BYTES);
            continue;
        }
        if (c == '"' || c == '\\')
            *out++ = '\\';
        *out++ = (char)c;
    }
    return out;
}
