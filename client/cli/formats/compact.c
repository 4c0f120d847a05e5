#include "cli/formats/compact.h"

#include <limits.h>
#include <math.h>

struct small_float {
    int mantissa_bits, bias;
    unsigned nan; /* its code, or the least such magnitude; 0 if there is none */
};

static struct small_float small_float_of(enum inferd_type type)
{
    static const struct small_float types[] = {
        [INFERD_FP8_E4M3FN] = {3, 7, 0x7F}, [INFERD_FP8_E4M3FNUZ] = {3, 8, 0x80},
        [INFERD_FP8_E5M2] = {2, 15, 0x7D},  [INFERD_FP8_E5M2FNUZ] = {2, 16, 0x80},
        [INFERD_FP8_E8M0] = {0, 127, 0xFF}, [INFERD_FP4_E2M1] = {1, 1},
        [INFERD_FP6_E2M3] = {3, 1},         [INFERD_FP6_E3M2] = {2, 3},
    };
    return type_is_compact(type) ? types[type] : (struct small_float){0};
}

bool type_is_compact(enum inferd_type type)
{
    return type >= INFERD_FP8_E4M3FN && type <= INFERD_FP6_E3M2;
}

bool type_is_compact_float(enum inferd_type type)
{
    return small_float_of(type).bias > 0;
}

static unsigned code_count(enum inferd_type type)
{
    return 1U << inferd_type_bits(type);
}

static float value_of(enum inferd_type type, unsigned code)
{
    const unsigned sign = code_count(type) / 2;
    const struct small_float format = small_float_of(type);
    if (type == INFERD_UINT4 || type == INFERD_UINT2)
        return (float)code;
    if (type == INFERD_INT4 || type == INFERD_INT2)
        return (float)(code ^ sign) - (float)sign;
    const unsigned magnitude = code & (sign - 1);
    if (format.nan && (code == format.nan || magnitude >= format.nan))
        return NAN;
    if (type == INFERD_FP8_E8M0)
        return ldexpf(1, (int)code - format.bias);

    const int exponent =
        magnitude >> format.mantissa_bits ? (int)(magnitude >> format.mantissa_bits) : 1;
    const unsigned significand = magnitude - ((unsigned)(exponent - 1) << format.mantissa_bits);
    float value = ldexpf((float)significand, exponent - format.bias - format.mantissa_bits);
    if (type == INFERD_FP8_E5M2 && magnitude == format.nan - 1)
        value = INFINITY;
    return code & sign ? -value : value;
}

float compact_highest(enum inferd_type type)
{
    float highest = 0;
    for (unsigned code = 0; code < code_count(type); code++)
        if (isfinite(value_of(type, code)))
            highest = fmaxf(highest, value_of(type, code));
    return highest;
}

float compact_get(enum inferd_type type, const uint8_t *data, size_t index)
{
    const size_t bits = inferd_type_bits(type), first = index * bits;
    unsigned window = data[first / CHAR_BIT];
    if (first % CHAR_BIT + bits > CHAR_BIT)
        window |= (unsigned)data[first / CHAR_BIT + 1] << CHAR_BIT;
    return value_of(type, (window >> first % CHAR_BIT) & (code_count(type) - 1));
}

/* The code of the value itself, or else of the nearest, with a tie going to the even code. False if
 * the type's values do not lie on both sides of it. */
static bool find_code(enum inferd_type type, long double value, unsigned *found)
{
    long double least = INFINITY;
    bool any_below = false, any_above = false;
    for (unsigned code = 0; code < code_count(type); code++) {
        const float candidate = value_of(type, code);
        if (isnan(value) ? isnan(candidate)
                         : candidate == value && !signbit(candidate) == !signbit(value)) {
            *found = code;
            return true;
        }
        if (!isfinite(candidate))
            continue;
        any_below |= candidate <= value;
        any_above |= candidate >= value;
        const long double distance = fabsl(candidate - value);
        if (distance < least || (distance == least && code % 2 == 0 && *found % 2 == 1)) {
            least = distance;
            *found = code;
        }
    }
    return any_below && any_above && (least == 0 || type_is_compact_float(type));
}

bool compact_set(enum inferd_type type, uint8_t *data, size_t index, long double value)
{
    unsigned code = 0;
    if (!find_code(type, value, &code))
        return false;
    const size_t first = index * inferd_type_bits(type);
    const unsigned window = code << first % CHAR_BIT;
    data[first / CHAR_BIT] |= (uint8_t)window;
    if (window >> CHAR_BIT)
        data[first / CHAR_BIT + 1] |= (uint8_t)(window >> CHAR_BIT);
    return true;
}
