#include "formats/flatbuffers/flexbuffer.h"

#include <string.h>

/* A packed type has one of these above two bits that hold the logarithm of a width. */
enum { FLEX_INT = 1, FLEX_UINT = 2, FLEX_FLOAT = 3, FLEX_STRING = 5, FLEX_BOOL = 26 };
enum { FLEX_MAP = 9, FLEX_VECTOR = 10 };

/* A vector's values follow their count, and are followed by their packed types. A map is such a
 * vector, after an offset to its keys and their width. All of those are as wide as a value. */
struct flex_map {
    size_t values, width, count;
    size_t keys, key_width;
};

static bool is_width(uint64_t width)
{
    return width == 1 || width == 2 || width == 4 || width == 8;
}

/* Offsets point backwards from where they are stored, which the caller has checked. */
static bool follow(const uint8_t *bytes, size_t at, size_t width, size_t *target)
{
    uint64_t offset = little_endian_unsigned(bytes + at, width);
    *target = at - offset;
    return offset <= at;
}

/* The content ends with the root's offset, its packed type and the width of that offset. */
static bool open_values(const uint8_t *bytes, size_t size, int type, struct flex_map *map)
{
    size_t root_width = size ? bytes[size - 1] : 0;
    if (!is_width(root_width) || size < root_width + 2 || bytes[size - 2] >> 2 != type)
        return false;
    size_t width = map->width = (size_t)1 << (bytes[size - 2] & 3);
    if (!follow(bytes, size - 2 - root_width, root_width, &map->values) || map->values < width)
        return false;
    map->count = little_endian_unsigned(bytes + map->values - width, width);
    return map->count <= (size - map->values) / (width + 1);
}

static bool open_map(const uint8_t *bytes, size_t size, struct flex_map *map)
{
    if (!open_values(bytes, size, FLEX_MAP, map) || map->values < 3 * map->width)
        return false;
    const size_t width = map->width;
    map->key_width = little_endian_unsigned(bytes + map->values - 2 * width, width);
    return is_width(map->key_width) && follow(bytes, map->values - 3 * width, width, &map->keys) &&
           map->count <= (size - map->keys) / map->key_width;
}

static bool read_number(const uint8_t *bytes, const struct flex_map *map, size_t index,
                        double *number)
{
    const uint8_t *value = bytes + map->values + index * map->width;
    int type = bytes[map->values + map->count * map->width + index] >> 2;
    if (type == FLEX_INT)
        *number = (double)little_endian_signed(value, map->width);
    else if (type == FLEX_UINT || type == FLEX_BOOL)
        *number = (double)little_endian_unsigned(value, map->width);
    else if (type == FLEX_FLOAT && map->width >= sizeof(float))
        *number = little_endian_real(value, map->width);
    else
        return false;
    return true;
}

/* A string follows its length, whose width is in its packed type. */
bool flex_string_at(struct fb_vector content, size_t index, struct fb_vector *string)
{
    const uint8_t *bytes = content.bytes;
    struct flex_map vector;
    if (!open_values(bytes, content.count, FLEX_VECTOR, &vector) || index >= vector.count)
        return false;
    const uint8_t type = bytes[vector.values + vector.count * vector.width + index];
    const size_t width = (size_t)1 << (type & 3);
    size_t start;
    if (type >> 2 != FLEX_STRING ||
        !follow(bytes, vector.values + index * vector.width, vector.width, &start) || start < width)
        return false;
    *string = (struct fb_vector){content.reader, bytes + start,
                                 little_endian_unsigned(bytes + start - width, width), 1};
    return string->count <= content.count - start;
}

bool flex_find_number(struct fb_vector content, const char *key, double *number)
{
    struct flex_map map;
    if (!open_map(content.bytes, content.count, &map))
        return false;
    size_t key_size = strlen(key) + 1;
    for (size_t i = 0; i < map.count; i++) {
        size_t text;
        if (follow(content.bytes, map.keys + i * map.key_width, map.key_width, &text) &&
            key_size <= content.count - text && memcmp(content.bytes + text, key, key_size) == 0)
            return read_number(content.bytes, &map, i, number);
    }
    return false;
}
