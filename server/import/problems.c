#include "import/problems.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/checked.h"
#include "base/text.h"

enum {
    MAX_DISTINCT = 256, /* of one kind; more than a message can hold */
    MAX_TEXT = 512,
    ROOM_FOR_ENDING = 48,
};

struct problem {
    enum problem_kind kind;
    const char *text;
    const char *place; /* empty for the model as a whole */
    size_t count;
    struct problem *next;
};

static const char *describe_place(struct problems *problems, enum problem_kind kind)
{
    const struct problem_site *place = &problems->place;
    if (!place->kind)
        return "";
    bool names_op = kind == PROBLEM_OPERATOR || kind == PROBLEM_ATTRIBUTE;
    if (!place->op || names_op)
        return arena_printf(&problems->arena, "%s \"%.120s\"", place->kind, place->name);
    return arena_printf(&problems->arena, "%s \"%.120s\" (%.60s)", place->kind, place->name,
                        place->op);
}

static bool remember(struct problems *problems, enum problem_kind kind, const char *text)
{
    struct problem *problem = arena_alloc(&problems->arena, sizeof *problem);
    if (!problem)
        return false;
    *problem = (struct problem){
        .kind = kind,
        .text = arena_string(&problems->arena, text),
        .place = describe_place(problems, kind),
        .count = 1,
    };
    if (!problem->text || !problem->place ||
        !map_put(&problems->by_text[kind], problem->text, problem))
        return false;
    *(problems->last ? &problems->last->next : &problems->first) = problem;
    problems->last = problem;
    problems->distinct[kind]++;
    return true;
}

void problem_add(struct problems *problems, enum problem_kind kind, const char *format, ...)
{
    char text[MAX_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    problems->total++;
    struct problem *known = map_get(&problems->by_text[kind], text);
    if (known)
        known->count++;
    else if (problems->distinct[kind] == MAX_DISTINCT)
        problems->unlisted++;
    else if (!remember(problems, kind, text))
        problem_out_of_memory(problems);
}

void problem_advise(struct problems *problems, const char *advice)
{
    for (size_t i = 0; i < MOST_ADVICE; i++) {
        if (!problems->advice[i] || problems->advice[i] == advice) {
            problems->advice[i] = advice;
            return;
        }
    }
}

void problem_add_error(struct problems *problems, const struct error *err)
{
    if (err->code != ERR_EXHAUSTED) {
        problem_add(problems, err->code == ERR_UNSUPPORTED ? PROBLEM_FEATURE : PROBLEM_MALFORMED,
                    "%s", err->message);
        return;
    }
    problems->total++;
    if (problems_are_fatal(problems))
        return;
    problems->fatal = *err;
    if (problems->place.kind)
        error_prefix(&problems->fatal, "%s \"%.120s\"", problems->place.kind, problems->place.name);
}

void problem_out_of_memory(struct problems *problems)
{
    problems->total++;
    if (!problems_are_fatal(problems))
        error_set(&problems->fatal, ERR_EXHAUSTED, "out of memory");
}

static void describe(struct text *text, const struct problem *problem, bool with_place)
{
    if (!*problem->place || (!with_place && problem->kind != PROBLEM_MALFORMED))
        text_add(text, "%s", problem->text);
    else if (problem->kind == PROBLEM_MALFORMED && problem->count == 1)
        text_add(text, "%s: %s", problem->place, problem->text);
    else if (problem->kind == PROBLEM_MALFORMED)
        text_add(text, "%s and %zu more: %s", problem->place, problem->count - 1, problem->text);
    else if (problem->count == 1)
        text_add(text, "%s (in %s)", problem->text, problem->place);
    else
        text_add(text, "%s (%zu times, first in %s)", problem->text, problem->count,
                 problem->place);
}

/* Adds the problems of one kind, and returns how many of them did not fit. */
static size_t list_kind(struct text *message, const struct problems *problems,
                        enum problem_kind kind, bool with_places, size_t reserved)
{
    static const char *const headings[] = {
        [PROBLEM_OPERATOR] = "unsupported operators: ",
        [PROBLEM_ATTRIBUTE] = "unsupported attributes: ",
        [PROBLEM_TYPE] = "unsupported types: ",
        [PROBLEM_FEATURE] = "unsupported: ",
        [PROBLEM_MALFORMED] = "",
    };
    size_t listed = 0;
    for (const struct problem *problem = problems->first; problem; problem = problem->next) {
        if (problem->kind != kind)
            continue;
        struct text item = {0};
        if (listed == 0)
            text_add(&item, "%s%s", message->length ? "; " : "", headings[kind]);
        else
            text_add(&item, "%s", kind < PROBLEM_FEATURE ? ", " : "; ");
        describe(&item, problem, with_places);
        if (message->length + item.length + reserved > sizeof message->chars)
            break;
        text_add(message, "%s", item.chars);
        listed++;
    }
    return problems->distinct[kind] - listed;
}

/* If the message is too long, locations are dropped first, as the names matter more. */
static void report(const struct problems *problems, struct error *err)
{
    struct text message = {0}, advice = {0};
    for (size_t i = 0; i < MOST_ADVICE && problems->advice[i]; i++)
        text_add(&advice, ". %s", problems->advice[i]);
    const size_t reserved = ROOM_FOR_ENDING + advice.length;
    size_t left_out = 0, unsupported = 0;
    for (int with_places = 1; with_places >= 0; with_places--) {
        message = (struct text){0};
        left_out = 0;
        for (enum problem_kind kind = 0; kind < PROBLEM_MALFORMED; kind++) {
            left_out += list_kind(&message, problems, kind, with_places, reserved);
            unsupported += problems->distinct[kind];
        }
        if (left_out == 0)
            break;
    }
    left_out +=
        list_kind(&message, problems, PROBLEM_MALFORMED, true, reserved) + problems->unlisted;
    if (left_out)
        text_add(&message, "; and %zu more", left_out);
    error_set(err, unsupported ? ERR_UNSUPPORTED : ERR_INVALID, "%s%s", message.chars,
              unsupported ? advice.chars : "");
}

bool problems_finish(struct problems *problems, struct error *err)
{
    if (problems_are_fatal(problems))
        *err = problems->fatal;
    else if (problems->total)
        report(problems, err);
    for (size_t i = 0; i < COUNT_OF(problems->by_text); i++)
        map_free(&problems->by_text[i]);
    arena_free(&problems->arena);
    return problems->total == 0;
}
