/* Commands, their options, and the command line that picks among them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A list of these ends with a zeroed one. */
struct option_spec {
    const char *name;  /* with its dashes */
    const char *value; /* what the help calls it; NULL for a switch */
    const char *help;
    bool repeats;
    const char *variable; /* of the environment, which stands in for it; or NULL */
    const char *choices;  /* its values, parted by spaces, for completion; or NULL */
};

struct arguments {
    const struct command *command; /* NULL if none was named */
    const char *operand, *second_operand;
    const char **names, **values; /* of the options, in order */
    size_t count;
    size_t typed_count; /* the rest of them come from the environment */
};

struct command {
    const char *name;
    const char *operand;        /* what the help calls it; NULL for none */
    const char *second_operand; /* likewise; it is optional */
    const char *summary;
    const struct option_spec *options; /* or NULL */
    const char *details;               /* further help, or NULL */
    const char *examples;              /* command lines */
    bool (*run)(const struct arguments *arguments);
};

/* Whether its operands name models that are served. */
bool command_takes_model(const struct command *command);

/* `commands` ends with NULL. Global options may stand anywhere. Options cannot be shortened, so
 * that a new one never changes what a script means. */
bool arguments_parse(struct arguments *arguments, int argc, char **argv,
                     const struct command *const *commands, const struct option_spec *globals);

/* NULL if the option was not given, and "" for a switch that was. */
const char *option_value(const struct arguments *arguments, const char *name);

/* These leave the result alone if the option was not given. */
bool option_whole(const struct arguments *arguments, const char *name, size_t lowest,
                  size_t highest, size_t *result);
bool option_seconds(const struct arguments *arguments, const char *name, bool allow_zero,
                    double *result);

/* Whether the option's value is its variable's. */
bool option_is_inherited(const struct arguments *arguments, const char *name);

/* All values of an option that repeats. */
const char **option_values(const struct arguments *arguments, const char *name, size_t *count);

/* Reads 1 to `capacity` finite numbers, parted by `separator`. Returns how many, or 0. */
size_t parse_numbers(const char *text, char separator, double *numbers, size_t capacity);
