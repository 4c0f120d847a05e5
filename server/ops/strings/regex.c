#include "ops/strings/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "ops/strings/regex_syntax.h"
#include "ops/strings/utf8.h"

enum {
    STEPS_PER_BYTE = 8192,
    STEP_WORK = 32, /* in the checkpoint's units */
    /* Backtracking is quicker than the automaton, and is tried first within these bounds. */
    BACKTRACKED_BYTES = 1024,
    BACKTRACKED_STEPS = 2000,
    BACKTRACKED_KIB = 20,
};

struct regex {
    pcre2_code *automaton; /* calls count_step at each item */
    pcre2_code *whole;     /* for backtracking, with both ends anchored */
    /* Most tokenizers have one class for their pattern, which needs only a table. */
    bool is_one_class, repeats;
    bool has_ascii[0x80];
};

static void *take_from_arena(size_t size, void *arena)
{
    return arena_alloc(arena, size);
}

static void *take_from_matcher(size_t size, void *context)
{
    struct matcher *matcher = context;
    if (size > sizeof matcher->memory - matcher->used)
        return NULL;
    void *block = matcher->memory + matcher->used;
    matcher->used += round_up(size, alignof(max_align_t));
    return block;
}

static void keep(void *block, void *context)
{
    (void)block;
    (void)context;
}

/* A poll may jump out of PCRE2, which holds no lock, and no memory but the matcher's. */
static int count_step(pcre2_callout_block *callout, void *context)
{
    (void)callout;
    struct matcher *matcher = context;
    checkpoint_poll(STEP_WORK);
    if (matcher->steps_left == 0)
        return PCRE2_ERROR_CALLOUT;
    matcher->steps_left--;
    return 0;
}

void matcher_init(struct matcher *matcher)
{
    matcher->used = 0;
    matcher->steps_left = 0;
    pcre2_general_context *memory = pcre2_general_context_create(take_from_matcher, keep, matcher);
    matcher->match_data = pcre2_match_data_create(1, memory);
    matcher->automaton = pcre2_match_context_create(memory);
    pcre2_set_callout(matcher->automaton, count_step, matcher);
    pcre2_set_match_limit(matcher->automaton, UINT32_MAX);
    matcher->backtracking = pcre2_match_context_create(memory);
    pcre2_set_match_limit(matcher->backtracking, BACKTRACKED_STEPS);
    pcre2_set_heap_limit(matcher->backtracking, BACKTRACKED_KIB);
}

void matcher_begin(struct matcher *matcher, struct string text)
{
    matcher->steps_left = ((uint64_t)text.length + 16) * STEPS_PER_BYTE;
}

static bool run_automaton(const struct regex *regex, struct matcher *matcher, struct string text,
                          size_t from, uint32_t options, struct text_range *found,
                          struct error *err)
{
    const int result = pcre2_dfa_match(
        regex->automaton, (PCRE2_SPTR)text.bytes, text.length, from, options | PCRE2_NO_UTF_CHECK,
        matcher->match_data, matcher->automaton, matcher->states, COUNT_OF(matcher->states));
    const PCRE2_SIZE *longest = pcre2_get_ovector_pointer(matcher->match_data);
    *found = result >= 0 ? (struct text_range){longest[0], longest[1]}
                         : (struct text_range){SIZE_MAX, SIZE_MAX};
    if (result >= 0 || result == PCRE2_ERROR_NOMATCH)
        return true;
    if (result == PCRE2_ERROR_CALLOUT)
        return fail(err, ERR_EXHAUSTED,
                    "the pattern takes more than the limit of %d steps for each byte of the text",
                    STEPS_PER_BYTE);
    if (result == PCRE2_ERROR_DFA_WSSIZE)
        return fail(err, ERR_EXHAUSTED, "the pattern has more than %zu partial matches at once",
                    COUNT_OF(matcher->states) / 6);
    return fail(err, ERR_EXHAUSTED, "the pattern cannot be matched (PCRE2's error %d)", result);
}

bool regex_matches_whole(const struct regex *regex, struct matcher *matcher, struct string text,
                         bool *matches, struct error *err)
{
    if (text.length <= BACKTRACKED_BYTES) {
        const int result =
            pcre2_match(regex->whole, (PCRE2_SPTR)text.bytes, text.length, 0, PCRE2_NO_UTF_CHECK,
                        matcher->match_data, matcher->backtracking);
        checkpoint_poll((int64_t)(text.length + 1) * STEP_WORK);
        *matches = result >= 0;
        if (result >= 0 || result == PCRE2_ERROR_NOMATCH)
            return true;
    }
    struct text_range found;
    if (!run_automaton(regex, matcher, text, 0, PCRE2_ANCHORED, &found, err))
        return false;
    *matches = found.end == text.length;
    return true;
}

/* Moves past up to `most` characters that are in the pattern's class, or that are outside it. */
static inline bool skip_class(const struct regex *regex, struct matcher *matcher,
                              struct string text, bool inside, size_t most, size_t *offset,
                              struct error *err)
{
    size_t at = *offset;
    for (size_t count = 1; count <= most && at < text.length; count++) {
        const unsigned char first = (unsigned char)text.bytes[at];
        size_t end = at + 1;
        bool is_member = first < 0x80 && regex->has_ascii[first];
        if (first >= 0x80) {
            end = at + character_length(text, at);
            if (!regex_matches_whole(regex, matcher, substring(text, at, end), &is_member, err))
                return false;
        }
        if (is_member != inside)
            break;
        if (count % POLLED_STEPS == 0)
            checkpoint_poll(POLLED_STEPS);
        at = end;
    }
    checkpoint_poll(1 + (int64_t)((at - *offset) % POLLED_STEPS));
    *offset = at;
    return true;
}

bool regex_find_longest(const struct regex *regex, struct matcher *matcher, struct string text,
                        size_t from, struct text_range *found, struct error *err)
{
    if (!regex->is_one_class)
        return run_automaton(regex, matcher, text, from, 0, found, err);
    if (!skip_class(regex, matcher, text, false, SIZE_MAX, &from, err))
        return false;
    *found = (struct text_range){from < text.length ? from : SIZE_MAX, from};
    return skip_class(regex, matcher, text, true, regex->repeats ? SIZE_MAX : 1, &found->end, err);
}

static pcre2_code *compile_with(struct string pattern, uint32_t options,
                                pcre2_compile_context *context, struct error *err)
{
    /* Possessive repetitions would hide matches from the automaton. The search for a first
     * character is not polled, and may read all of the text for each match. */
    const uint32_t always =
        PCRE2_UTF | PCRE2_ALT_CIRCUMFLEX | PCRE2_NO_AUTO_POSSESS | PCRE2_NO_START_OPTIMIZE;
    int code;
    PCRE2_SIZE offset;
    pcre2_code *compiled = pcre2_compile((PCRE2_SPTR)pattern.bytes, pattern.length,
                                         options | always, &code, &offset, context);
    if (compiled)
        return compiled;
    if (code == PCRE2_ERROR_HEAP_FAILED)
        return fail_null_memory(err);
    PCRE2_UCHAR reason[160] = {0};
    pcre2_get_error_message(code, reason, sizeof reason);
    return fail_null(err, code == PCRE2_ERROR_PATTERN_TOO_LARGE ? ERR_UNSUPPORTED : ERR_INVALID,
                     "%s", (const char *)reason);
}

static bool tabulate_ascii(struct regex *regex, struct error *err)
{
    struct matcher matcher;
    matcher_init(&matcher);
    for (size_t i = 0; i < COUNT_OF(regex->has_ascii); i++) {
        const struct string character = {&(char){(char)i}, 1};
        matcher_begin(&matcher, character);
        if (!regex_matches_whole(regex, &matcher, character, &regex->has_ascii[i], err))
            return false;
    }
    return true;
}

static bool compile_translated(struct regex *regex, const struct pcre_pattern *pattern,
                               struct arena *arena, struct error *err)
{
    pcre2_general_context *memory = pcre2_general_context_create(take_from_arena, keep, arena);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    if (!context)
        return fail_memory(err);
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);
    regex->automaton = compile_with(pattern->text, PCRE2_AUTO_CALLOUT, context, err);
    if (regex->automaton)
        regex->whole =
            compile_with(pattern->text, PCRE2_ANCHORED | PCRE2_ENDANCHORED, context, err);
    regex->is_one_class = pattern->is_one_class;
    regex->repeats = pattern->repeats;
    return regex->whole && (!regex->is_one_class || tabulate_ascii(regex, err));
}

const struct regex *regex_compile(const char *pattern, struct arena *arena, struct error *err)
{
    struct regex *regex = arena_alloc(arena, sizeof *regex);
    if (!regex)
        return fail_null_memory(err);
    struct arena scratch = {0};
    struct pcre_pattern translated;
    const bool ok = regex_translate(string_of(pattern), &scratch, &translated, err) &&
                    compile_translated(regex, &translated, arena, err);
    arena_free(&scratch);
    if (!ok && err->code != ERR_EXHAUSTED)
        error_prefix(err, "pattern \"%.200s\"", pattern);
    return ok ? regex : NULL;
}
