#include "cli/arguments.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/problem.h"
#include "cli/suggest.h"

static const double max_seconds = 1e9;

struct parser {
    struct arguments *arguments;
    const struct command *const *commands;
    const struct option_spec *globals;
    char **next; /* ends with NULL */
};

bool command_takes_model(const struct command *command)
{
    return command->operand && strcmp(command->operand, "NAME") == 0;
}

static const struct option_spec *find_option(const struct option_spec *specs, const char *name)
{
    for (; specs && specs->name; specs++)
        if (strcmp(specs->name, name) == 0)
            return specs;
    return NULL;
}

static size_t option_count(const struct option_spec *specs)
{
    size_t count = 0;
    while (specs && specs[count].name)
        count++;
    return count;
}

static void offer_options(struct suggestion *suggestion, const struct option_spec *specs)
{
    for (; specs && specs->name; specs++)
        suggestion_offer(suggestion, specs->name);
}

static bool refuse_option(const struct parser *parser, const char *name)
{
    const struct command *command = parser->arguments->command;
    struct suggestion suggestion = {name};
    offer_options(&suggestion, parser->globals);
    offer_options(&suggestion, command ? command->options : NULL);
    if (command)
        return problem("%s has no option %s%s", command->name, name, suggestion_text(&suggestion));
    return problem("%s is not a global option; a command's own come after it%s", name,
                   suggestion_text(&suggestion));
}

static void add_option(struct arguments *arguments, const char *name, const char *value)
{
    arguments->names[arguments->count] = name;
    arguments->values[arguments->count++] = value;
}

static bool parse_option(struct parser *parser, const char *word)
{
    struct arguments *arguments = parser->arguments;
    const char *equals = strchr(word, '=');
    const char *name = equals ? format("%.*s", (int)(equals - word), word) : word;
    if (strcmp(name, "-h") == 0)
        name = "--help";
    const struct option_spec *spec = find_option(parser->globals, name);
    if (!spec && arguments->command)
        spec = find_option(arguments->command->options, name);

    if (!spec)
        return refuse_option(parser, name);
    if (!spec->repeats && option_value(arguments, name))
        return problem("%s is given twice", name);
    if (!spec->value && equals)
        return problem("%s takes no value", name);

    const char *value = equals ? equals + 1 : "";
    if (spec->value && !equals && *parser->next && strncmp(*parser->next, "--", 2) != 0)
        value = *parser->next++;
    if (spec->value && !value[0])
        return problem("%s needs a value: %s %s", name, name, spec->value);
    add_option(arguments, spec->name, value);
    return true;
}

static bool parse_word(struct parser *parser, const char *word)
{
    struct arguments *arguments = parser->arguments;
    if (arguments->command) {
        if (!arguments->operand && arguments->command->operand)
            arguments->operand = word;
        else if (!arguments->second_operand && arguments->command->second_operand)
            arguments->second_operand = word;
        else
            return problem("%s does not expect \"%s\"", arguments->command->name, word);
        return true;
    }
    if (strcmp(word, "help") == 0)
        return parse_option(parser, "--help");
    struct suggestion suggestion = {word};
    for (const struct command *const *command = parser->commands; *command; command++) {
        suggestion_offer(&suggestion, (*command)->name);
        if (strcmp((*command)->name, word) == 0)
            arguments->command = *command;
    }
    return arguments->command ||
           problem("there is no command \"%s\"%s", word, suggestion_text(&suggestion));
}

/* An empty variable counts as unset, and so does 0 for a switch. */
static void inherit(struct arguments *arguments, const struct option_spec *specs)
{
    arguments->typed_count = arguments->count;
    for (; specs->name; specs++) {
        const char *value = specs->variable ? getenv(specs->variable) : NULL;
        if (value && value[0] && (specs->value || strcmp(value, "0") != 0) &&
            !option_value(arguments, specs->name))
            add_option(arguments, specs->name, value);
    }
}

bool arguments_parse(struct arguments *arguments, int argc, char **argv,
                     const struct command *const *commands, const struct option_spec *globals)
{
    size_t capacity = (size_t)argc + option_count(globals);
    *arguments = (struct arguments){
        .names = pool_array(capacity, sizeof(char *)),
        .values = pool_array(capacity, sizeof(char *)),
    };
    struct parser parser = {arguments, commands, globals, argc > 0 ? argv + 1 : argv};
    bool options_ended = false;
    while (*parser.next) {
        const char *word = *parser.next++;
        bool is_option = !options_ended && word[0] == '-' && word[1];
        if (is_option && strcmp(word, "--") == 0)
            options_ended = true;
        else if (!(is_option ? parse_option : parse_word)(&parser, word))
            return false;
    }
    inherit(arguments, globals);
    return true;
}

const char *option_value(const struct arguments *arguments, const char *name)
{
    for (size_t i = 0; i < arguments->count; i++)
        if (strcmp(arguments->names[i], name) == 0)
            return arguments->values[i];
    return NULL;
}

bool option_whole(const struct arguments *arguments, const char *name, size_t lowest,
                  size_t highest, size_t *result)
{
    const char *text = option_value(arguments, name);
    double number = 0;
    if (!text)
        return true;
    if (!parse_numbers(text, 0, &number, 1) || number < (double)lowest ||
        number > (double)highest || number != floor(number))
        return problem("%s needs a whole number from %zu to %zu, not \"%s\"", name, lowest, highest,
                       text);
    *result = (size_t)number;
    return true;
}

bool option_seconds(const struct arguments *arguments, const char *name, bool allow_zero,
                    double *result)
{
    const char *text = option_value(arguments, name);
    double number = 0;
    if (!text)
        return true;
    if (!parse_numbers(text, 0, &number, 1) || number < 0 || (number == 0 && !allow_zero))
        return problem("%s needs a %snumber of seconds, not \"%s\"", name,
                       allow_zero ? "" : "positive ", text);
    *result = fmin(number, max_seconds);
    return true;
}

bool option_is_inherited(const struct arguments *arguments, const char *name)
{
    for (size_t i = arguments->typed_count; i < arguments->count; i++)
        if (strcmp(arguments->names[i], name) == 0)
            return true;
    return false;
}

const char **option_values(const struct arguments *arguments, const char *name, size_t *count)
{
    const char **values = pool_array(arguments->count, sizeof *values);
    *count = 0;
    for (size_t i = 0; i < arguments->count; i++)
        if (strcmp(arguments->names[i], name) == 0)
            values[(*count)++] = arguments->values[i];
    return values;
}

size_t parse_numbers(const char *text, char separator, double *numbers, size_t capacity)
{
    for (size_t count = 0; count < capacity;) {
        char *end = NULL;
        numbers[count] = strtod(text, &end);
        if (end == text || !isfinite(numbers[count++]) || (*end && *end != separator))
            return 0;
        if (!*end)
            return count;
        text = end + 1;
    }
    return 0;
}
