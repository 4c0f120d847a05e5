#include "cli/render/taps.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/pool.h"
#include "cli/render/model.h"
#include "cli/render/table.h"
#include "cli/text.h"

enum { DIGITS = 5 };

static const char *statistic_text(const struct inferd_tap *tap, double value)
{
    return tap->tensor.type == INFERD_BYTES ? "-" : number_text(value, DIGITS);
}

static void add_tap(struct table *table, const struct inferd_tap *tap)
{
    const struct inferd_summary *summary = &tap->summary;
    const char *name = tap->tensor.name;
    if (tap->in_loop)
        name = format("%s (iteration %" PRIu64 ")", name, tap->iteration);
    table_add(table, format("%" PRIu64, tap->id),
              tap->slot > 0 ? format("%s:%" PRIu32, tap->layer, tap->slot) : tap->layer, tap->op,
              name, inferd_type_name(tap->tensor.type), shape_text(&tap->tensor),
              statistic_text(tap, summary->min), statistic_text(tap, summary->max),
              statistic_text(tap, summary->mean), format("%" PRIu64, summary->nan_count),
              format("%" PRIu64, summary->infinity_count),
              quantization_text(tap->tensor.quantization));
}

void taps_print(const struct inferd_result *result, const char *folder)
{
    struct table table = {"", "rlllllrrrrrl"};
    table_add(&table, "ID", "LAYER", "OP", "TENSOR", "TYPE", "SHAPE", "MIN", "MAX", "MEAN", "NAN",
              "INF", "");
    for (size_t i = 0; i < result->tap_count; i++)
        add_tap(&table, result->taps[i]);
    table_print(&table);
    if (folder)
        printf("Saved %s in %s\n", counted(result->tap_count, "tapped tensor"), printable(folder));
    putchar('\n');
}

json_object *taps_json(const struct inferd_result *result, const char *const *files)
{
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < result->tap_count; i++) {
        const struct inferd_tap *tap = result->taps[i];
        json_object *object = json_push(array, tensor_json(&tap->tensor));
        json_set(object, "id", json_number(tap->id));
        json_set(object, "layer", json_text(tap->layer));
        json_set(object, "op", json_text(tap->op));
        json_set(object, "slot", json_number(tap->slot));
        if (tap->in_loop)
            json_set(object, "iteration", json_number(tap->iteration));
        json_set_summary(object, &tap->summary);
        if (files[i])
            json_set(object, "file", json_text(files[i]));
    }
    return array;
}
