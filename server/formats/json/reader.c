#include "formats/json/reader.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/checkpoint.h"
#include "base/limit.h"
#include "base/text.h"

enum { EXCERPT_BYTES = 24, BYTES_BETWEEN_CHECKS = 64 << 10 };

#define stop(json, ...) ((json)->failed = true, fail((json)->err, __VA_ARGS__))

struct json json_begin(struct span text, struct error *err)
{
    const char *start = text.size ? (const char *)text.data : "";
    struct json json = {
        .start = start, .at = start, .checked_at = start, .end = start + text.size, .err = err};
    json_take(&json, "\xEF\xBB\xBF"); /* a byte-order mark */
    return json;
}

bool json_end(struct json *json)
{
    return json_peek(json) == JSON_END || json_expected(json, "the end of the JSON");
}

void json_set_expected(struct json *json, const char *expected)
{
    json->failed = true;
    char excerpt[EXCERPT_BYTES + 1] = {0};
    for (ptrdiff_t i = 0; i < MIN(json->end - json->at, EXCERPT_BYTES); i++)
        excerpt[i] = (char)(isprint((unsigned char)json->at[i]) ? json->at[i] : '?');
    if (*excerpt)
        error_set(json->err, ERR_INVALID, "expected %s at byte %td, got `%s`", expected,
                  json->at - json->start, excerpt);
    else
        error_set(json->err, ERR_INVALID, "expected %s, but the JSON ends", expected);
}

bool json_take(struct json *json, const char *word)
{
    if (json_peek(json) != (unsigned char)*word)
        return false;
    size_t length = strlen(word);
    if ((size_t)(json->end - json->at) < length || memcmp(json->at, word, length) != 0)
        return false;
    json->at += length;
    return true;
}

bool json_open(struct json *json, char bracket)
{
    if (json_peek(json) != bracket)
        return json_expected(json, bracket == '[' ? "an array" : "an object");
    if (json->depth >= limits.nesting)
        return stop(json, ERR_INVALID, "the JSON is nested more than %zu deep (--max-nesting)",
                    limits.nesting);
    json->depth++;
    json->at++;
    return true;
}

static bool pass_checkpoint(struct json *json, const char *at)
{
    if (at - json->checked_at < BYTES_BETWEEN_CHECKS)
        return true;
    json->checked_at = at;
    json->failed = !checkpoint_check(json->err);
    return !json->failed;
}

bool json_more(struct json *json, char bracket, size_t index)
{
    if (!pass_checkpoint(json, json->at))
        return false;
    int next = json_peek(json);
    if (next == bracket) {
        json->at++;
        json->depth--;
        return false;
    }
    if (index == 0)
        return true;
    if (next != ',')
        return json_expected(json, bracket == ']' ? "',' or ']'" : "',' or '}'");
    json->at++;
    return true;
}

/* Strings */

static bool read_hex(struct json *json, uint32_t *unit)
{
    char digits[5] = {0};
    for (ptrdiff_t i = 0; i < 4; i++) {
        if (i >= json->end - json->at || !isxdigit((unsigned char)json->at[i]))
            return json_expected(json, "four hexadecimal digits");
        digits[i] = json->at[i];
    }
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    json->at += 4;
    return true;
}

/* After the backslash. */
static bool read_escape(struct json *json, uint32_t *code)
{
    static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *name = json->at < json->end ? memchr(names, *json->at, sizeof names - 1) : NULL;
    if (!name && (json->at == json->end || *json->at != 'u'))
        return json_expected(json, "an escape such as \\n");
    json->at++;
    if (name) {
        *code = (uint32_t)meanings[name - names];
        return true;
    }
    if (!read_hex(json, code))
        return false;
    /* Half of a surrogate pair, on its own, fails later as invalid UTF-8. */
    if (*code >> 10 != 0xD800 >> 10 || json->end - json->at < 2 || memcmp(json->at, "\\u", 2) != 0)
        return true;
    json->at += 2;
    uint32_t low;
    if (!read_hex(json, &low))
        return false;
    if (low >> 10 == 0xDC00 >> 10)
        *code = 0x10000 + ((*code & 0x3FF) << 10 | (low & 0x3FF));
    return true;
}

/* Passes over a string. If `out` is not NULL, writes what it means there and moves it on. */
static bool walk_string(struct json *json, char **out)
{
    if (!json_take(json, "\""))
        return json_expected(json, "a string");
    for (;;) {
        const char *plain = json->at, *at = plain;
        while (at < json->end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' ')
            at++;
        json->at = at;
        if (out)
            *out = mempcpy(*out, plain, (size_t)(at - plain));
        if (at == json->end || (unsigned char)*at < ' ')
            return json_expected(json, "the end of the string");
        if (*json->at++ == '"')
            return true;
        uint32_t code;
        if (!read_escape(json, &code))
            return false;
        if (out)
            *out = utf8_write(*out, code);
    }
}

bool json_string(struct json *json, struct arena *arena, char **string)
{
    const char *start = json->at;
    if (!walk_string(json, NULL))
        return false;
    char *end = *string = arena_alloc(arena, (size_t)(json->at - start));
    if (!end)
        return stop(json, ERR_EXHAUSTED, "out of memory");
    json->at = start;
    walk_string(json, &end);
    if (*string + strlen(*string) == end && utf8_is_valid(*string))
        return true;
    json->at = start;
    return json_expected(json, "UTF-8 text without NUL");
}

bool json_string_into(struct json *json, char **out)
{
    const char *start = json->at, *string = *out;
    if (!walk_string(json, out))
        return false;
    if (utf8_bytes_are_valid(string, (size_t)(*out - string)))
        return true;
    json->at = start;
    return json_expected(json, "UTF-8 text");
}

static bool read_colon(struct json *json)
{
    return json_take(json, ":") || json_expected(json, "':'");
}

bool json_key(struct json *json, struct arena *arena, char **key)
{
    return json_string(json, arena, key) && read_colon(json);
}

/* Other values */

bool json_bool(struct json *json, bool *value)
{
    *value = json_take(json, "true");
    return *value || json_take(json, "false") || json_expected(json, "true or false");
}

bool json_number(struct json *json, struct number *number)
{
    bool quoted = json_peek(json) == '"';
    const char *start = json->at + quoted;
    if (!number_scan(start, json->end, number))
        return json_expected(json, "a number");
    const char *after = start + number->length;
    if (quoted && (after == json->end || *after != '"'))
        return json_expected(json, "a number");
    json->at = after + quoted;
    return true;
}

bool json_integer(struct json *json, int64_t lowest, uint64_t highest, int64_t *bits)
{
    struct number number;
    if (!json_number(json, &number))
        return false;
    return number_to_integer(&number, lowest, highest, bits) ||
           stop(json, ERR_INVALID,
                "expected a whole number from %" PRId64 " to %" PRIu64 ", got %.*s", lowest,
                highest, number.length, number.text);
}

static bool skip_items(struct json *json, char opening, char closing)
{
    if (!json_open(json, opening))
        return false;
    for (size_t i = 0; json_more(json, closing, i); i++) {
        if (opening == '{' && !(walk_string(json, NULL) && read_colon(json)))
            return false;
        if (!json_skip(json))
            return false;
    }
    return !json->failed;
}

bool json_skip(struct json *json)
{
    struct number number;
    switch (json_peek(json)) {
    case '[':
        return skip_items(json, '[', ']');
    case '{':
        return skip_items(json, '{', '}');
    case '"':
        return walk_string(json, NULL);
    default:
        if (!number_scan(json->at, json->end, &number))
            return json_take(json, "true") || json_take(json, "false") || json_take(json, "null") ||
                   json_expected(json, "a JSON value");
        json->at += number.length;
        return true;
    }
}

bool json_skip_unread(struct json *json)
{
    if (json_peek(json) != '[')
        return json_skip(json);
    const char *at = json->at;
    size_t depth = 0;
    do {
        const char *end = at + MIN(json->end - at, BYTES_BETWEEN_CHECKS);
        const char *closing = memchr(at, ']', (size_t)(end - at));
        end = closing ? closing + 1 : end;
        /* A string may have brackets in it. */
        if (at == end || memchr(at, '"', (size_t)(end - at))) {
            json->checked_at = json->at;
            return json_skip(json);
        }
        for (; (at = memchr(at, '[', (size_t)(end - at))); at++)
            depth++;
        depth -= closing != NULL;
        at = end;
        if (!pass_checkpoint(json, at))
            return false;
    } while (depth > 0);
    json->at = at;
    return true;
}
