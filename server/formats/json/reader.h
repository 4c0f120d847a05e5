/* Reads JSON a token at a time, so that values go straight to where they belong. A library's tree
 * would take 26 times the size of a tensor of floats. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "formats/json/number.h"
#include "formats/span.h"

/* Every function below that returns false has set `err` and `failed`, unless it says otherwise. */
struct json {
    const char *start, *at, *end;
    const char *checked_at; /* where the thread's checkpoint was last due */
    size_t depth;           /* bounded by limits.nesting */
    bool failed;
    struct error *err;
};

struct json json_begin(struct span text, struct error *err);

/* Checks that only white space is left. */
bool json_end(struct json *json);

enum { JSON_END = -1 };

/* The first character of the next token, or JSON_END. */
static inline int json_peek(struct json *json)
{
    for (; json->at < json->end; json->at++)
        if (*json->at != ' ' && *json->at != '\n' && *json->at != '\r' && *json->at != '\t')
            return (unsigned char)*json->at;
    return JSON_END;
}

/* Says what was expected, what came and where. */
void json_set_expected(struct json *json, const char *expected);
#define json_expected(json, expected) (json_set_expected((json), (expected)), false)

/* Takes the word if it comes next. False is not a failure. */
bool json_take(struct json *json, const char *word);

/* An array or an object:
 *
 *     if (!json_open(json, '['))
 *         return false;
 *     for (size_t i = 0; json_more(json, ']', i); i++)
 *         ...
 *     return !json->failed;
 */
bool json_open(struct json *json, char bracket);
bool json_more(struct json *json, char bracket, size_t index);

/* The result is valid UTF-8, and had no NUL inside. A key is a string and a colon. */
bool json_string(struct json *json, struct arena *arena, char **string);
bool json_key(struct json *json, struct arena *arena, char **key);

/* A string that may have NUL inside. It is written at `*out`, which moves past it, and is shorter
 * than its text. It is valid UTF-8. */
bool json_string_into(struct json *json, char **out);

bool json_bool(struct json *json, bool *value);

/* The number may be in quotes, as protobuf's JSON has large integers, NaN and the infinities. */
bool json_number(struct json *json, struct number *number);
bool json_integer(struct json *json, int64_t lowest, uint64_t highest, int64_t *bits);

/* Passes over a value of any kind, and checks its syntax. */
bool json_skip(struct json *json);

/* The same for a value that will be read later. Of an array of numbers it only finds the end. */
bool json_skip_unread(struct json *json);
