#include "cli/render/outputs.h"

#include <math.h>
#include <stdio.h>

#include "cli/formats/element.h"
#include "cli/formats/strings.h"
#include "cli/pool.h"
#include "cli/render/model.h"
#include "cli/render/ranking.h"
#include "cli/render/table.h"
#include "cli/text.h"

enum { MAX_VALUES_SHOWN = 16, MAX_ROWS_SHOWN = 8 };

struct summary {
    long double min, max, mean; /* of the finite values; NaN if there are none */
    size_t nans, infinities;
};

static struct summary summarise(const struct inferd_tensor *tensor)
{
    struct summary summary = {.min = NAN, .max = NAN};
    long double sum = 0;
    size_t count = tensor->type == INFERD_BYTES ? 0 : element_count(tensor);
    for (size_t i = 0; i < count; i++) {
        long double value = element_real(tensor, i);
        if (isfinite(value)) {
            summary.min = fminl(summary.min, value);
            summary.max = fmaxl(summary.max, value);
            sum += value;
        } else {
            ++*(isnan(value) ? &summary.nans : &summary.infinities);
        }
    }
    size_t finite = count - summary.nans - summary.infinities;
    summary.mean = finite > 0 ? sum / finite : NAN;
    return summary;
}

const char *value_text(const struct inferd_tensor *tensor, long double value)
{
    bool is_real = type_is_float(tensor->type) || tensor->quantization;
    return isnan(value) ? "NaN" : format("%.*Lg", is_real ? 6 : 20, value);
}

static void print_top(const struct output *output)
{
    size_t classes = class_count(output->tensor);
    size_t rows = element_count(output->tensor) / classes;
    struct score *scores = pool_array(classes, sizeof *scores);
    struct table table = {"  ", "lrrl"};
    table_add(&table, rows > 1 ? "row" : "", "class", "score", output->labels ? "label" : "");
    for (size_t row = 0; row < rows && row < MAX_ROWS_SHOWN; row++) {
        rank_row(output->tensor, row, scores);
        for (size_t i = 0; i < output->top; i++)
            table_add(&table, rows > 1 && i == 0 ? format("%zu", row) : "",
                      format("%zu", scores[i].index), value_text(output->tensor, scores[i].value),
                      output->labels ? output->labels[scores[i].index] : "");
    }
    table_print(&table);
    if (rows > MAX_ROWS_SHOWN)
        printf("  and %zu more; --json shows every row\n", rows - MAX_ROWS_SHOWN);
}

static void print_values(const struct inferd_tensor *tensor)
{
    const char *values[MAX_VALUES_SHOWN];
    size_t count = element_count(tensor);
    for (size_t i = 0; i < count; i++)
        values[i] = value_text(tensor, element_real(tensor, i));
    printf("  %s\n", count > 0 ? join(values, count) : "empty");
}

static void print_strings(const struct inferd_tensor *tensor)
{
    const struct inferd_string *strings = strings_of(tensor);
    size_t count = element_count(tensor);
    for (size_t i = 0; i < count && i < MAX_VALUES_SHOWN; i++)
        printf("  \"%s\"\n", string_printable(strings[i]));
    if (count > MAX_VALUES_SHOWN)
        printf("  and %zu more; --json shows them all\n", count - MAX_VALUES_SHOWN);
    else if (count == 0)
        puts("  empty");
}

static void print_remarks(const struct output *output, struct summary summary, const char *prefix)
{
    if (summary.nans > 0 || summary.infinities > 0)
        printf("%snot finite: %zu NaN, %zu infinite\n", prefix, summary.nans, summary.infinities);
    if (output->file)
        printf("%ssaved as %s\n", prefix, printable(output->file));
}

void output_print_remarks(const struct output *output, const char *prefix)
{
    print_remarks(output, summarise(output->tensor), prefix);
}

void output_print(const struct output *output)
{
    const struct inferd_tensor *tensor = output->tensor;
    struct summary summary = summarise(tensor);
    printf("%s  %s%s\n", printable(tensor->name), tensor_text(tensor),
           tensor->quantization ? ", shown dequantised" : "");
    if (tensor->type == INFERD_BYTES)
        print_strings(tensor);
    else if (output->top > 0)
        print_top(output);
    else if (element_count(tensor) <= MAX_VALUES_SHOWN)
        print_values(tensor);
    else
        printf("  min %s, max %s, mean %.6Lg\n", value_text(tensor, summary.min),
               value_text(tensor, summary.max), summary.mean);
    print_remarks(output, summary, "  ");
}

static json_object *top_json(const struct output *output)
{
    size_t classes = class_count(output->tensor);
    struct score *scores = pool_array(classes, sizeof *scores);
    json_object *rows = json_object_new_array();
    for (size_t row = 0; row < element_count(output->tensor) / classes; row++) {
        json_object *best = json_push(rows, json_object_new_array());
        rank_row(output->tensor, row, scores);
        for (size_t i = 0; i < output->top; i++) {
            json_object *entry = json_push(best, json_object_new_object());
            json_set(entry, "index", json_number(scores[i].index));
            json_set(entry, "score", json_element(output->tensor, scores[i].value));
            if (output->labels)
                json_set(entry, "label", json_text(output->labels[scores[i].index]));
        }
    }
    return rows;
}

json_object *output_json(const struct output *output)
{
    const struct inferd_tensor *tensor = output->tensor;
    struct summary summary = summarise(tensor);
    json_object *object = tensor_json(tensor);
    json_set(object, "min", json_element(tensor, summary.min));
    json_set(object, "max", json_element(tensor, summary.max));
    json_set(object, "mean", json_number((double)summary.mean));
    json_set(object, "nan_count", json_number(summary.nans));
    json_set(object, "infinity_count", json_number(summary.infinities));
    const struct inferd_string *strings = tensor->type == INFERD_BYTES ? strings_of(tensor) : NULL;
    if (strings || output->is_by_row || element_count(tensor) <= MAX_VALUES_SHOWN) {
        json_object *values = json_set(object, "values", json_object_new_array());
        for (size_t i = 0; i < element_count(tensor); i++)
            json_push(values, strings ? json_string(strings[i])
                                      : json_element(tensor, element_real(tensor, i)));
    }
    if (output->top > 0)
        json_set(object, "top", top_json(output));
    if (output->file)
        json_set(object, "file", json_text(output->file));
    return object;
}
