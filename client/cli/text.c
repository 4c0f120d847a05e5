#include "cli/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "cli/pool.h"

enum { MAX_STEM_LENGTH = 200, MAX_QUOTED_WIDTH = 40 };

size_t read_character(const char *text, size_t size, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8)
        return 0;
    size_t length = 2 + (size_t)(bytes[0] >= 0xE0) + (size_t)(bytes[0] >= 0xF0);
    *code &= 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if (i == size || (bytes[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3F);
    }
    bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < smallest[length] || *code > 0x10FFFF || surrogate ? 0 : length;
}

static bool steers_terminal(uint32_t code)
{
    bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || reorders;
}

bool is_utf8(struct inferd_string string)
{
    for (size_t at = 0, length = 0; at < string.size; at += length) {
        length = read_character(string.data + at, string.size - at, &(uint32_t){0});
        if (length == 0)
            return false;
    }
    return true;
}

static struct inferd_string clean(struct inferd_string string, bool for_terminal)
{
    char *result = pool_array(string.size + 1, strlen("\\xNN"));
    char *out = result;
    for (const char *text = string.data, *end = text + string.size; text < end;) {
        uint32_t code = 0;
        size_t length = read_character(text, (size_t)(end - text), &code);
        if (length > 0 && !(for_terminal && steers_terminal(code))) {
            out = mempcpy(out, text, length);
            text += length;
        } else {
            out += for_terminal ? sprintf(out, "\\x%02X", (uint8_t)*text) : sprintf(out, "\uFFFD");
            text++;
        }
    }
    return (struct inferd_string){result, (size_t)(out - result)};
}

const char *string_printable(struct inferd_string string)
{
    return clean(string, true).data;
}

struct inferd_string string_as_utf8(struct inferd_string string)
{
    return clean(string, false);
}

const char *printable(const char *text)
{
    return string_printable((struct inferd_string){text, strlen(text)});
}

const char *quoted(const char *text)
{
    return format("\"%s\"", shortened(printable(text), MAX_QUOTED_WIDTH));
}

const char *valid_utf8(const char *text)
{
    return string_as_utf8((struct inferd_string){text, strlen(text)}).data;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xC0) != 0x80;
    return width;
}

static const char *skip_characters(const char *text, size_t count)
{
    for (uint32_t code = 0; count > 0; count--)
        text += read_character(text, SIZE_MAX, &code);
    return text;
}

const char *shortened(const char *text, size_t width)
{
    size_t actual = text_width(text);
    if (actual <= width)
        return text;
    size_t kept = (width - 1) / 2;
    return format("%.*s\u2026%s", (int)(skip_characters(text, kept) - text), text,
                  skip_characters(text, actual - kept));
}

const char *escaped(const char *text, const char *specials, const char *const *escapes)
{
    size_t size = 1;
    for (const char *c = text; *c; c++) {
        const char *special = strchr(specials, *c);
        size += special ? strlen(escapes[special - specials]) : 1;
    }
    char *result = pool_array(size, 1);
    for (char *out = result; *text; text++) {
        const char *special = strchr(specials, *text);
        out = special ? stpcpy(out, escapes[special - specials]) : mempcpy(out, text, 1);
    }
    return result;
}

const char *join(const char *const *items, size_t count)
{
    size_t size = 1;
    for (size_t i = 0; i < count; i++)
        size += strlen(items[i]) + strlen(", ");
    char *result = pool_array(size, 1);
    char *out = result;
    for (size_t i = 0; i < count; i++)
        out = stpcpy(stpcpy(out, i > 0 ? ", " : ""), items[i]);
    return result;
}

const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

const char *counted(size_t count, const char *noun)
{
    return format("%zu %s%s", count, noun, plural(count));
}

const char *number_text(double value, int digits)
{
    return isnan(value) ? "NaN" : format("%.*g", digits, value);
}

const char *size_text(uint64_t bytes)
{
    if (bytes < 1024)
        return format("%" PRIu64 " B", bytes);
    const char *unit = "KMGTPE";
    double amount = (double)bytes / 1024;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    return format("%.1f %ciB", amount, *unit);
}

const char *shape_text(const struct inferd_tensor *tensor)
{
    if (tensor->rank < 0)
        return "[...]";
    const char **dims = pool_array((size_t)tensor->rank, sizeof *dims);
    for (int32_t i = 0; i < tensor->rank; i++) {
        if (tensor->shape[i] >= 0)
            dims[i] = format("%" PRId64, tensor->shape[i]);
        else
            dims[i] = tensor->dim_names && tensor->dim_names[i][0] ? tensor->dim_names[i] : "?";
    }
    return format("[%s]", join(dims, (size_t)tensor->rank));
}

const char *tensor_text(const struct inferd_tensor *tensor)
{
    return format("%s %s", inferd_type_name(tensor->type), shape_text(tensor));
}

static const char *percent_encode(const char *name)
{
    char *result = pool_array(strlen(name) + 1, strlen("%XX"));
    for (char *out = result; *name; name++) {
        bool plain = isalnum((uint8_t)*name) || strchr(out == result ? "_" : "_.-", *name);
        out += plain ? sprintf(out, "%c", *name) : sprintf(out, "%%%02X", (uint8_t)*name);
    }
    return result;
}

const char **file_stems(const struct inferd_tensor *tensors, size_t count)
{
    const char **stems = pool_array(count, sizeof *stems);
    for (size_t i = 0; i < count; i++) {
        const char *stem = percent_encode(tensors[i].name);
        bool usable = stem[0] && strlen(stem) <= MAX_STEM_LENGTH;
        for (size_t earlier = 0; usable && earlier < i; earlier++)
            usable = strcasecmp(stems[earlier], stem) != 0;
        /* Encoding leaves no '~', so a stem with its position is unique. */
        stems[i] = usable ? stem : format("%.*s~%zu", MAX_STEM_LENGTH, stem, i);
    }
    return stems;
}
