#include "cli/inputs/column_name.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "cli/pool.h"
#include "cli/text.h"

static size_t next_character(const char *text, uint32_t *code)
{
    return read_character(text, SIZE_MAX, code);
}

static bool is_letter_or_digit(uint32_t code)
{
    const char kind = utf8proc_category_string((int32_t)code)[0];
    return kind == 'L' || kind == 'M' || kind == 'N';
}

static const char *mapped(const char *text, int options)
{
    uint8_t *result = NULL;
    utf8proc_map((const uint8_t *)text, 0, &result,
                 (utf8proc_option_t)(UTF8PROC_NULLTERM | UTF8PROC_COMPOSE | options));
    return pool_adopt(result, free);
}

struct column_name column_name_of(const char *text)
{
    const char *valid = valid_utf8(text);
    const char *plain = mapped(valid, UTF8PROC_CASEFOLD | UTF8PROC_COMPAT);
    char *letters = pool_array(strlen(plain) + 1, 1);
    for (char *out = letters; *plain;) {
        uint32_t code = 0;
        size_t length = next_character(plain, &code);
        if (is_letter_or_digit(code))
            out = mempcpy(out, plain, length);
        plain += length;
    }
    return (struct column_name){text, mapped(valid, 0), letters};
}

/* Converters put '_' for punctuation and before a leading digit, and older ones for all but ASCII.
 */
static bool is_identifier_for(const char *heading, const char *identifier)
{
    if (isdigit((unsigned char)*heading) && *identifier == '_')
        identifier++;
    while (*heading && *identifier) {
        uint32_t theirs = 0, ours = 0;
        heading += next_character(heading, &theirs);
        identifier += next_character(identifier, &ours);
        bool is_replaced = ours == '_' && (theirs > 0x7F || !isalnum((int)theirs));
        if (!is_replaced && utf8proc_tolower((int32_t)theirs) != utf8proc_tolower((int32_t)ours))
            return false;
    }
    return !*heading && !*identifier;
}

enum likeness column_likeness(const struct column_name *heading, const struct column_name *wanted)
{
    if (!heading->text[0])
        return UNLIKE;
    if (strcmp(heading->composed, wanted->composed) == 0)
        return SAME_TEXT;
    if (is_identifier_for(heading->composed, wanted->composed))
        return SAME_IDENTIFIER;
    return wanted->letters[0] && strcmp(heading->letters, wanted->letters) == 0 ? SAME_LETTERS
                                                                                : UNLIKE;
}
