/* Collects all that is wrong with a model, so that one message can name it. */
#pragma once

#include "base/arena.h"
#include "base/map.h"

enum problem_kind {
    /* Well formed, but not something that inferd does. The text is a name, such as "Loop". */
    PROBLEM_OPERATOR,
    PROBLEM_ATTRIBUTE,
    PROBLEM_TYPE,
    PROBLEM_FEATURE,
    /* The text says what was expected and what came. */
    PROBLEM_MALFORMED,
};

/* The part of the model that is being read. Borrowed until it is replaced. */
struct problem_site {
    const char *kind; /* "layer", "input" and so on; NULL for the model as a whole */
    const char *name;
    const char *op; /* of a layer */
};

enum { MOST_ADVICE = 3 };

/* A zeroed one is ready for use. */
struct problems {
    struct problem_site place; /* the importer keeps it current */
    size_t total;
    struct error fatal; /* once set, reading on would be pointless or unsafe */

    struct arena arena;
    struct map by_text[PROBLEM_MALFORMED + 1];
    struct problem *first, *last;
    size_t distinct[PROBLEM_MALFORMED + 1], unlisted;
    const char *advice[MOST_ADVICE];
};

/* Problems with the same text are merged, and keep the location of the first. */
void problem_add(struct problems *problems, enum problem_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The same, and false. */
#define fail_problem(...) (problem_add(__VA_ARGS__), false)

/* Ends the message with a sentence that says the way out, if anything is unsupported. It must be a
 * static string without its full stop, or NULL. Each is given once, and only the first few. */
void problem_advise(struct problems *problems, const char *advice);

/* Adds an error as the kind of problem that its code implies. ERR_EXHAUSTED is fatal. */
void problem_add_error(struct problems *problems, const struct error *err);
void problem_out_of_memory(struct problems *problems);

static inline bool problems_are_fatal(const struct problems *problems)
{
    return problems->fatal.code != ERR_NONE;
}

/* Frees the collection. True if it was empty; otherwise `err` lists it, as ERR_UNSUPPORTED if
 * anything is unsupported. */
bool problems_finish(struct problems *problems, struct error *err);
