/* Writes docs/operators.md from the operators' records and the importer's mappings. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/mapping.h"
#include "import/tflite/lowering.h"

enum { MAX_ROWS = 1024 };

static const char introduction[] =
    "# Operators\n"
    "\n"
    "<!-- Generated from the code. To rewrite it: ninja -C build operators-doc -->\n"
    "\n"
    "inferd has one operator set. It has the names, inputs, attributes and meanings of ONNX\n"
    "opset 29, and a native graph uses it directly. [models.md](models.md) tells how files map\n"
    "onto it, and what is refused.\n"
    "\n"
    "The types are those of the first input. \"float\" is FP16, BF16, FP32 and FP64; \"signed\" "
    "and\n"
    "\"unsigned\" are the integers of 8 to 64 bits; \"compact\" are the types of 2 to 6 bits, and\n"
    "the 8-bit floats. Required attributes are **bold**, and the "
    "first\n"
    "of an attribute's choices is its default. Any other attribute is refused.\n"
    "\n"
    "DeformConvColumns is the sampling half of DeformConv, and is not part of ONNX. MurmurHash3\n"
    "and Tokenizer are those of `com.microsoft`.\n"
    "\n"
    "`channels_last` is for native graphs, and is refused in an ONNX file. Set to 1, it makes the\n"
    "first input and output [N, spatial..., C]; the other inputs keep their layout.\n"
    "Attention's `query_positions` and RotaryEmbedding's `sized_by_cache` are refused too. They "
    "and\n"
    "Attention's eighth input, a sink for each head, serve ONNX Runtime's operators.\n"
    "\n"
    "| Operator | Inputs | Outputs | Types | Attributes |\n"
    "| --- | --- | --- | --- | --- |\n";

static void write_count(FILE *out, int least, int most)
{
    if (most >= ANY_COUNT)
        fprintf(out, " %d or more |", least);
    else if (most > least)
        fprintf(out, " %d to %d |", least, most);
    else
        fprintf(out, " %d |", least);
}

static void write_types(FILE *out, uint32_t types)
{
    static const struct {
        uint32_t types;
        const char *name;
    } groups[] = {
        {TYPES_MOVABLE, "all"}, {TYPES_ALL, "numbers, BOOL"}, {TYPES_COMPACT, "compact"},
        {TYPES_FLOAT, "float"}, {TYPES_SIGNED, "signed"},     {TYPES_UNSIGNED, "unsigned"},
    };
    const char *separator = " ";
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if ((types & groups[i].types) == groups[i].types) {
            fprintf(out, "%s%s", separator, groups[i].name);
            separator = ", ";
            types &= ~groups[i].types;
        }
    }
    for (int type = 0; types; type++, types >>= 1) {
        if (types & 1) {
            fprintf(out, "%s%s", separator, dtype_name((enum dtype)type));
            separator = ", ";
        }
    }
    fputs(" |", out);
}

static void write_attrs(FILE *out, const struct attr_spec *specs)
{
    const char *separator = " ";
    for (const struct attr_spec *spec = specs; spec && spec->name; spec++) {
        const char *bold = spec->required ? "**" : "";
        fprintf(out, "%s%s`%s`%s", separator, bold, spec->name, bold);
        for (const char *const *choice = spec->choices; choice && *choice; choice++)
            fprintf(out, "%s%s%s", choice == spec->choices ? " (" : ", ", *choice,
                    choice[1] ? "" : ")");
        separator = ", ";
    }
    fputs(" |\n", out);
}

static int compare_ops(const void *a, const void *b)
{
    return strcmp((*(const struct op *const *)a)->name, (*(const struct op *const *)b)->name);
}

static void write_operators(FILE *out)
{
    const struct op *ops[MAX_ROWS];
    size_t count = 0;
    for (const struct op *const *op = op_list; *op && count < MAX_ROWS; op++)
        if (!((*op)->flags & OP_INTERNAL))
            ops[count++] = *op;
    qsort((void *)ops, count, sizeof(struct op *), compare_ops);
    fputs(introduction, out);
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "| %s |", ops[i]->name);
        write_count(out, ops[i]->min_inputs, ops[i]->max_inputs);
        write_count(out, 1, ops[i]->max_outputs);
        write_types(out, ops[i]->types);
        write_attrs(out, ops[i]->attrs);
    }
}

/* One line for each run of rows of one name, which cover the opsets without a gap. */
static void write_mapping_table(FILE *out, const struct mapping *table)
{
    for (const struct mapping *first = table; first->name;) {
        const struct mapping *last = first;
        while (last[1].name && strcmp(last[1].name, first->name) == 0)
            last++;
        fprintf(out, "| %s%s%s |", first->domain ? first->domain : "", first->domain ? "." : "",
                first->name);
        if (last->before)
            fprintf(out, " before %d |\n", last->before);
        else if (first->since)
            fprintf(out, " from %d |\n", first->since);
        else
            fputs(" all |\n", out);
        first = last + 1;
    }
}

static void write_mappings(FILE *out)
{
    fprintf(
        out,
        "\n## In ONNX files only\n"
        "\n"
        "Files may use opsets %d to %d. They may also use `If`, `Loop`, `Scan`, `SequenceMap`,\n"
        "and the operators below, which the importer rewrites in terms of those above. An\n"
        "`Optional` has ONNX's attribute `type` in place of `dtype` and `sequence`.\n"
        "\n"
        "| Operator | Opsets |\n"
        "| --- | --- |\n",
        OLDEST_OPSET, NEWEST_OPSET);
    for (const struct mapping *const *table = onnx_mapping_tables; *table; table++)
        write_mapping_table(out, *table);
}

static int compare_builtins(const void *a, const void *b)
{
    return strcmp(((const struct tfl_builtin *)a)->name, ((const struct tfl_builtin *)b)->name);
}

static void write_builtins(FILE *out)
{
    static struct tfl_builtin rows[MAX_ROWS];
    size_t count = 0;
    for (const struct tfl_builtin *const *family = tfl_families; *family; family++)
        for (const struct tfl_builtin *row = *family; row->name && count < MAX_ROWS; row++)
            rows[count++] = *row;
    qsort(rows, count, sizeof rows[0], compare_builtins);
    fprintf(out,
            "\n## In TFLite files\n"
            "\n"
            "The importer rewrites these %zu operators in terms of those in the first table.\n"
            "DetectionPostProcess, ListWrite, Reinterpret, StridedSlice, TabulatedSoftmax and\n"
            "LSTM's `cell_clip` are there for them, and are not part of ONNX.\n"
            "\n"
            "| Operator | Limits |\n"
            "| --- | --- |\n",
            count);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "| %s |%s%s |\n", rows[i].name, rows[i].note ? " " : "",
                rows[i].note ? rows[i].note : "");
}

int main(int argc, char **argv)
{
    FILE *out = argc == 2 ? fopen(argv[1], "w") : NULL;
    if (!out) {
        fputs("usage: operators_doc FILE, which must be writable\n", stderr);
        return EXIT_FAILURE;
    }
    write_operators(out);
    write_mappings(out);
    write_builtins(out);
    return fclose(out) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
