#include "cli/formats/numeral.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

/* The longest double, written out in full, is shorter. */
enum { MAX_LENGTH = 1200 };

/* The length of the first of the alternatives that starts the text, or 0. */
static size_t match(const char *text, const char *const *alternatives)
{
    for (; *alternatives; alternatives++)
        if (strncmp(text, *alternatives, strlen(*alternatives)) == 0)
            return strlen(*alternatives);
    return 0;
}

static bool is_one_of(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words != NULL;
}

static size_t copy_digits(const char **in, char **out)
{
    size_t count = strspn(*in, DIGITS);
    *out = mempcpy(*out, *in, count);
    *in += count;
    return count;
}

/* Copies the digits before the decimal mark. Groups have three, or in India two before the last. */
static bool copy_whole_part(const char **in, char **out, char decimal_mark)
{
    const char *const separators[] = {
        decimal_mark == '.' ? "," : ".", " ", "'", "\u00A0", "\u2009", "\u2019", "\u202F", NULL};
    const bool starts_with_zero = **in == '0';
    const size_t first = copy_digits(in, out);
    const char *separator = *in;
    const size_t length = match(separator, separators);
    if (length == 0)
        return true;
    size_t last = 0, middle = 0;
    while (strncmp(*in, separator, length) == 0) {
        if (middle && last != middle)
            return false;
        middle = last;
        *in += length;
        last = copy_digits(in, out);
        if (last != 3 && !(last == 2 && *separator == ','))
            return false;
    }
    return !starts_with_zero && first >= 1 && first <= (middle ? middle : 3) && last == 3;
}

bool numeral_read(const char *text, char decimal_mark, long double *value)
{
    static const char *const minus_signs[] = {"-", "\u2212", NULL};
    *value = strcasecmp(text, "true") == 0;
    if (*value || strcasecmp(text, "false") == 0)
        return true;
    const size_t minus = match(text, minus_signs);
    text += minus ? minus : *text == '+';
    *value = minus ? -INFINITY : INFINITY;
    if (is_one_of(text, (const char *[]){"inf", "infinity", NULL}))
        return true;

    char plain[MAX_LENGTH + 1];
    char *out = plain;
    if (strlen(text) > MAX_LENGTH || !copy_whole_part(&text, &out, decimal_mark))
        return false;
    size_t digits = (size_t)(out - plain);
    if (*text == decimal_mark) {
        *out++ = '.';
        text++;
        digits += copy_digits(&text, &out);
    }
    if (*text == 'e' || *text == 'E') {
        *out++ = *text++;
        if (*text == '+' || *text == '-')
            *out++ = *text++;
        if (copy_digits(&text, &out) == 0)
            return false;
    }
    *out = '\0';
    if (digits == 0 || *text)
        return false;
    *value = minus ? -strtold(plain, NULL) : strtold(plain, NULL);
    return isfinite(*value);
}

bool numeral_is_missing(const char *text)
{
    static const char *const words[] = {"",     "NA",   "N/A",  "#N/A", "<NA>", "NaN",
                                        "-NaN", "null", "None", "?",    NULL};
    return is_one_of(text, words);
}
