#include "ops/strings/regex_syntax.h"

#include <ctype.h>
#include <stdio.h>

#include "ops/strings/utf8.h"

enum { MOST_REPEATS = 1000, MOST_DEPTH = 200, UNBOUNDED = -1, LAST_CODE_POINT = 0x10FFFF };

/* No byte of a pattern becomes more than this many. */
enum { MOST_GROWTH = 24 };

struct flags {
    bool multiline, ignores_case;
};

struct translation {
    struct string in;
    size_t at;
    char *out;
    size_t length;
    enum { NOTHING, CLASS, GROUP, REPETITION } last; /* what a repetition would apply to */
    size_t class_start;                              /* of the last class, in `out` */
    size_t classes, pluses, others;
    int depth;
    struct flags flags[MOST_DEPTH + 1]; /* at each depth */
    struct error *err;
};

static bool refuse(const struct translation *t, const char *what)
{
    return fail(t->err, ERR_INVALID, "RE2's syntax does not allow %s, near byte %zu", what, t->at);
}

static void put_string(struct translation *t, struct string text)
{
    memcpy(t->out + t->length, text.bytes, text.length);
    t->length += text.length;
}

static void put(struct translation *t, const char *text)
{
    put_string(t, string_of(text));
}

static void put_number(struct translation *t, const char *before, int32_t number, bool in_hex,
                       const char *after)
{
    char digits[16];
    (void)snprintf(digits, sizeof digits, in_hex ? "%x" : "%u", (unsigned)number);
    put(t, before);
    put(t, digits);
    put(t, after);
}

static void put_character(struct translation *t, int32_t point)
{
    put_number(t, "\\x{", point, true, "}");
}

/* The byte so far ahead, or 0 past the end. */
static int peek(const struct translation *t, size_t ahead)
{
    return t->at + ahead < t->in.length ? (unsigned char)t->in.bytes[t->at + ahead] : 0;
}

static bool is_next(const struct translation *t, size_t ahead, const char *choices)
{
    return peek(t, ahead) && strchr(choices, peek(t, ahead));
}

static bool take(struct translation *t, const char *text)
{
    const size_t length = strlen(text);
    if (t->in.length - t->at < length || memcmp(t->in.bytes + t->at, text, length) != 0)
        return false;
    t->at += length;
    return true;
}

/* Up to `most` digits, whose value stops growing once it is past any code point. -1 for none. */
static int32_t take_digits(struct translation *t, int base, size_t most)
{
    int32_t value = -1;
    for (; most > 0 && isxdigit(peek(t, 0)); most--, t->at++) {
        const int digit = isdigit(peek(t, 0)) ? peek(t, 0) - '0' : tolower(peek(t, 0)) - 'a' + 10;
        if (digit >= base)
            break;
        value = MIN(MAX(value, 0) * base + digit, LAST_CODE_POINT + 1);
    }
    return value;
}

static bool take_hexadecimal(struct translation *t, int32_t *point)
{
    const bool is_braced = take(t, "{");
    const size_t start = t->at;
    *point = take_digits(t, 16, is_braced ? SIZE_MAX : 2);
    const bool is_whole = is_braced ? take(t, "}") : t->at == start + 2;
    return (is_whole && *point >= 0 && *point <= LAST_CODE_POINT) || refuse(t, "this use of \\x");
}

/* One character, which may be escaped. */
static bool take_character(struct translation *t, int32_t *point)
{
    static const char letters[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
    if (!take(t, "\\")) {
        t->at += decode_character(t->in, t->at, point);
        return true;
    }
    if (take(t, "x"))
        return take_hexadecimal(t, point);
    if (peek(t, 0) == '0' || (is_next(t, 0, "1234567") && is_next(t, 1, "01234567"))) {
        *point = take_digits(t, 8, 3);
        return true;
    }
    *point = peek(t, 0);
    if (isdigit(*point))
        return refuse(t, "a back reference");
    if (is_next(t, 0, letters))
        *point = (unsigned char)controls[strchr(letters, *point) - letters];
    else if (*point == 0 || *point >= 0x80 || isalpha(*point))
        return refuse(t, "this escape");
    t->at++;
    return true;
}

static bool is_named_class(const struct translation *t)
{
    return peek(t, 0) == '\\' && is_next(t, 1, "dDsSwWpP");
}

/* \d, \pL and the like, as members of a class in brackets. */
static bool translate_named_class(struct translation *t)
{
    const size_t start = t->at;
    const int letter = peek(t, 1);
    t->at += 2;
    if (tolower(letter) == 's') { /* in RE2, a vertical tab is no space */
        put(t, letter == 's' ? "\\t\\n\\f\\r " : "\\S\\x0b");
        return true;
    }
    if (tolower(letter) == 'p') {
        const bool is_braced = take(t, "{");
        const bool is_negated = (letter == 'P') != (is_braced && take(t, "^"));
        /* RE2 folds the case of these, which PCRE2 did not before 10.45. */
        if (is_braced && t->flags[t->depth].ignores_case &&
            (take(t, "Lu}") || take(t, "Ll}") || take(t, "Lt}"))) {
            put(t, is_negated ? "\\P{L&}" : "\\p{L&}");
            return true;
        }
        while (is_braced && (isalpha(peek(t, 0)) || peek(t, 0) == '_'))
            t->at++;
        if (is_braced ? peek(t, 0) != '}' : !isalpha(peek(t, 0)))
            return refuse(t, "this use of \\p");
        t->at++;
    }
    put_string(t, substring(t->in, start, t->at));
    return true;
}

/* [:alpha:] and the like. False if none comes next. */
static bool translate_posix_class(struct translation *t)
{
    const size_t start = t->at;
    if (take(t, "[:")) {
        while (islower(peek(t, 0)) || peek(t, 0) == '^')
            t->at++;
        if (take(t, ":]")) {
            put_string(t, substring(t->in, start, t->at));
            return true;
        }
    }
    t->at = start;
    return false;
}

static bool translate_range(struct translation *t)
{
    int32_t low, high;
    if (!take_character(t, &low))
        return false;
    put_character(t, low);
    if (peek(t, 0) != '-' || t->at + 1 == t->in.length || peek(t, 1) == ']')
        return true;
    t->at++;
    if (!take_character(t, &high))
        return false;
    put(t, "-");
    put_character(t, high);
    return low <= high || refuse(t, "a range that runs backwards");
}

/* After the opening bracket. A closing one that comes first is a member. */
static bool translate_brackets(struct translation *t)
{
    put(t, take(t, "^") ? "[^" : "[");
    do {
        if (t->at == t->in.length)
            return refuse(t, "a [ with no ]");
        if (translate_posix_class(t))
            continue;
        if (!(is_named_class(t) ? translate_named_class(t) : translate_range(t)))
            return false;
    } while (!take(t, "]"));
    put(t, "]");
    return true;
}

static void begin_class(struct translation *t)
{
    t->last = CLASS;
    t->class_start = t->length;
    t->classes++;
}

/* Anything that matches one character. */
static bool translate_class(struct translation *t)
{
    begin_class(t);
    if (take(t, "["))
        return translate_brackets(t);
    int32_t point;
    if (take(t, ".")) {
        put(t, ".");
    } else if (is_named_class(t)) {
        put(t, "[");
        if (!translate_named_class(t))
            return false;
        put(t, "]");
    } else {
        if (!take_character(t, &point))
            return false;
        put_character(t, point);
    }
    return true;
}

/* After \Q. */
static void translate_quoted(struct translation *t)
{
    while (t->at < t->in.length && !take(t, "\\E")) {
        int32_t point;
        t->at += decode_character(t->in, t->at, &point);
        begin_class(t);
        put_character(t, point);
    }
}

/* False if no repetition comes next. Braces that hold anything else are plain characters. */
static bool take_repetition(struct translation *t, int32_t *least, int32_t *most)
{
    const size_t start = t->at;
    if (is_next(t, 0, "*+?")) {
        *least = peek(t, 0) == '+';
        *most = peek(t, 0) == '?' ? 1 : UNBOUNDED;
        t->at++;
        return true;
    }
    if (take(t, "{")) {
        *least = take_digits(t, 10, SIZE_MAX);
        *most = take(t, ",") ? take_digits(t, 10, SIZE_MAX) : *least;
        if (*least >= 0 && take(t, "}"))
            return true;
    }
    t->at = start;
    return false;
}

/* x+ becomes x{1}x*. PCRE2's automaton would keep a state for each count that x+ has reached, and
 * so as many states as the text has characters. */
static bool translate_repetition(struct translation *t, int32_t least, int32_t most)
{
    take(t, "?");
    if (t->last == NOTHING || t->last == REPETITION)
        return refuse(t,
                      t->last == NOTHING ? "a repetition of nothing" : "two repetitions in a row");
    if (MAX(least, most) > MOST_REPEATS || (most != UNBOUNDED && most < least))
        return refuse(t, "counts that fall, or that are above 1000");
    const struct string repeated = {t->out + t->class_start, t->length - t->class_start};
    if (most == UNBOUNDED && t->last == CLASS) {
        if (least > 1)
            put_number(t, "{", least, false, "}");
        if (least > 0)
            put_string(t, repeated);
        put(t, "*");
    } else {
        put_number(t, "{", least, false, most == UNBOUNDED ? ",}" : ",");
        if (most != UNBOUNDED)
            put_number(t, "", most, false, "}");
    }
    ++*(least == 1 && most == UNBOUNDED ? &t->pluses : &t->others);
    t->last = REPETITION;
    return true;
}

static bool enter_group(struct translation *t, struct flags flags)
{
    if (t->depth == MOST_DEPTH)
        return fail(t->err, ERR_UNSUPPORTED, "groups nest more than %d deep", MOST_DEPTH);
    t->flags[++t->depth] = flags;
    return true;
}

/* After the opening parenthesis. */
static bool translate_opening(struct translation *t)
{
    struct flags flags = t->flags[t->depth];
    t->last = NOTHING;
    const bool is_plain = !take(t, "?");
    if (!is_plain && (is_next(t, 0, "=!") || (peek(t, 0) == '<' && is_next(t, 1, "=!"))))
        return refuse(t, "a lookahead or a lookbehind");
    const bool is_named = !is_plain && (take(t, "P<") || take(t, "<"));
    while (is_named && (isalnum(peek(t, 0)) || peek(t, 0) == '_' || peek(t, 0) >= 0x80))
        t->at++;
    if (is_named && !take(t, ">"))
        return refuse(t, "this name for a group");
    put(t, "(?");
    const size_t letters = t->at;
    for (bool sets = true; !is_plain && !is_named && is_next(t, 0, "imsU-"); t->at++) {
        sets = sets && peek(t, 0) != '-';
        flags.multiline = peek(t, 0) == 'm' ? sets : flags.multiline;
        flags.ignores_case = peek(t, 0) == 'i' ? sets : flags.ignores_case;
    }
    put_string(t, substring(t->in, letters, t->at));
    if (is_plain || is_named || take(t, ":")) {
        put(t, ":");
        return enter_group(t, flags);
    }
    put(t, ")");
    t->flags[t->depth] = flags;
    return take(t, ")") || refuse(t, "flags other than i, m, s and U");
}

/* Each goes in a group, as only that may be repeated. NULL if none comes next. */
static const char *take_assertion(struct translation *t)
{
    static const char *const pairs[][2] = {{"^", "(?:^)"},
                                           {"\\A", "(?:\\A)"},
                                           {"\\z", "(?:\\z)"},
                                           {"\\b", "(?:\\b)"},
                                           {"\\B", "(?:\\B)"}};
    /* PCRE2's own $ would also match before a newline at the end. */
    if (take(t, "$"))
        return t->flags[t->depth].multiline ? "(?:$)" : "(?:\\z)";
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (take(t, pairs[i][0]))
            return pairs[i][1];
    return NULL;
}

static bool translate_item(struct translation *t)
{
    int32_t least, most;
    if (take_repetition(t, &least, &most))
        return translate_repetition(t, least, most);
    if (take(t, "\\Q")) {
        translate_quoted(t);
        return true;
    }
    const char *assertion = take_assertion(t);
    if (!assertion && !is_next(t, 0, "(|)"))
        return translate_class(t);
    t->others++;
    t->last = GROUP;
    if (assertion) {
        put(t, assertion);
    } else if (take(t, "(")) {
        return translate_opening(t);
    } else if (take(t, "|")) {
        put(t, "|");
        t->last = NOTHING;
    } else {
        if (t->depth-- == 0)
            return refuse(t, "a ) with no (");
        t->at++;
        put(t, ")");
    }
    return true;
}

bool regex_translate(struct string pattern, struct arena *arena, struct pcre_pattern *result,
                     struct error *err)
{
    if (pattern.length > MOST_PATTERN_BYTES)
        return fail(err, ERR_UNSUPPORTED, "it has %zu bytes, and the limit is %d", pattern.length,
                    MOST_PATTERN_BYTES);
    if (!string_is_text(pattern))
        return fail(err, ERR_INVALID, "it is not valid UTF-8");
    struct translation t = {pattern, .out = arena_array(arena, pattern.length, MOST_GROWTH),
                            .err = err};
    if (!t.out)
        return fail_memory(err);
    while (t.at < pattern.length)
        if (!translate_item(&t))
            return false;
    *result = (struct pcre_pattern){{t.out, t.length}, t.classes == 1 && !t.others, t.pluses > 0};
    return t.depth == 0 || refuse(&t, "a ( with no )");
}
