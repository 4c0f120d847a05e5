#include "daemon/help.h"

#include <string.h>

enum { COLUMNS = 79 };

void help_print_wrapped(FILE *out, const char *indent, const char *words)
{
    size_t room = COLUMNS - strlen(indent);
    while (*words) {
        size_t length = strlen(words);
        const char *space = length > room ? memrchr(words, ' ', room + 1) : NULL;
        if (space)
            length = (size_t)(space - words);
        fprintf(out, "%s%.*s\n", indent, (int)length, words);
        words += length + (space != NULL);
    }
}

struct text help_of(const struct setting *row, const struct settings *defaults)
{
    struct text help = {0};
    text_add(&help, "%s%s", row->help, row->type.kind == VALUE_LIST ? " Repeatable." : "");
    struct text value = value_text(&row->type, setting_field(row, defaults));
    if (row->default_words || (value.length && row->type.kind != VALUE_SWITCH))
        text_add(&help, " Default: %s.", row->default_words ? row->default_words : value.chars);
    return help;
}

void help_print(FILE *out)
{
    fputs("Usage: inferd [OPTION]...\n"
          "Serves ONNX and TFLite models over gRPC and HTTP, until SIGTERM or SIGINT.\n",
          out);
    struct settings defaults = settings_defaults();
    for (const struct setting *row = setting_table; row->name; row++) {
        if (row->heading)
            fprintf(out, "\n%s:\n", row->heading);
        fprintf(out, "  --%s%s%s\n", row->name, row->value_name ? " " : "",
                row->value_name ? row->value_name : "");
        help_print_wrapped(out, "      ", help_of(row, &defaults).chars);
    }
    fputs("\n"
          "A setting such as --log-level is also the variable INFERD_LOG_LEVEL and the key\n"
          "log-level in the config file. Flags override variables, which override the file.\n"
          "A SIZE is like 512MiB or 2GiB, and a TIME like 250ms, 30s, 5m or 1h.\n",
          out);
}

static void print_pair(FILE *out, const char *key, const char *value)
{
    const char *quote = strpbrk(value, " \t#;'") ? "\"" : "";
    if (*value)
        fprintf(out, "%s = %s%s%s\n", key, quote, value, quote);
}

void help_print_settings(FILE *out, const struct settings *settings)
{
    for (const struct setting *row = setting_table; row->name; row++) {
        const void *field = setting_field(row, settings);
        if (row->type.kind == VALUE_LIST) {
            const struct strings *list = field;
            for (size_t i = 0; i < list->count; i++)
                print_pair(out, row->name, list->items[i]);
        } else if (row->reach == REACH_ANYWHERE) {
            print_pair(out, row->name, value_text(&row->type, field).chars);
        }
    }
}
