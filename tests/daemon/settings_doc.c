/* Writes the files that list the settings, under the folder that it is given. */
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "daemon/help.h"

static void write_config(FILE *out, const struct settings *defaults)
{
    fputs("# The settings of inferd, at their defaults; see inferd(8).\n"
          "# Flags and INFERD_ variables override this file. A change takes a restart.\n"
          "# To check it: inferd --config FILE --show-settings\n"
          "#\n"
          "# Sizes are like 512MiB or 2GiB, and times like 250ms, 30s, 5m or 1h.\n",
          out);
    for (const struct setting *row = setting_table; row->name; row++) {
        if (row->reach != REACH_ANYWHERE)
            continue;
        if (row->heading)
            fprintf(out, "\n\n## %s\n", row->heading);
        fputc('\n', out);
        help_print_wrapped(out, "# ", help_of(row, defaults).chars);
        struct text value = value_text(&row->type, setting_field(row, defaults));
        bool shown = value.length && !row->default_words;
        fprintf(out, "#%s =%s%s\n", row->name, shown ? " " : "", shown ? value.chars : "");
    }
}

static void write_escaped(FILE *out, const char *text, const char *special)
{
    for (; *text; text++)
        fprintf(out, "%s%c", strchr(special, *text) ? "\\" : "", *text);
}

static void write_roff(FILE *out, const struct settings *defaults)
{
    fputs(".\\\" Generated from the table of settings by: ninja -C build settings-doc\n", out);
    for (const struct setting *row = setting_table; row->name; row++) {
        if (row->heading)
            fprintf(out, ".SS %s\n", row->heading);
        fputs(".TP\n\\fB\\-\\-", out);
        write_escaped(out, row->name, "-");
        fputs("\\fR", out);
        if (row->value_name)
            fprintf(out, " \\fI%s\\fR", row->value_name);
        fputc('\n', out);
        write_escaped(out, help_of(row, defaults).chars, "-");
        fputc('\n', out);
    }
}

static void write_markdown(FILE *out, const struct settings *defaults)
{
    fputs(
        "# Settings\n"
        "\n"
        "<!-- Generated from the table of settings by: ninja -C build settings-doc -->\n"
        "\n"
        "Each is a flag, a variable and a config key, as [operations.md](operations.md#settings)\n"
        "explains.\n",
        out);
    for (const struct setting *row = setting_table; row->name; row++) {
        if (row->heading)
            fprintf(out, "\n## %s\n\n| Flag | Meaning |\n| --- | --- |\n", row->heading);
        fprintf(out, "| `--%s%s%s` | ", row->name, row->value_name ? " " : "",
                row->value_name ? row->value_name : "");
        write_escaped(out, help_of(row, defaults).chars, "*[|");
        fputs(" |\n", out);
    }
}

static const struct {
    const char *path;
    void (*write)(FILE *out, const struct settings *defaults);
} files[] = {
    {"deploy/inferd.conf", write_config},
    {"deploy/man/options.roff", write_roff},
    {"docs/settings.md", write_markdown},
};

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: settings_doc FOLDER\n", stderr);
        return EXIT_FAILURE;
    }
    struct settings defaults = settings_defaults();
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct text path = {0};
        text_add(&path, "%s/%s", argv[1], files[i].path);
        FILE *out = fopen(path.chars, "w");
        if (out)
            files[i].write(out, &defaults);
        if (!out || fclose(out) != 0) {
            perror(path.chars);
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
