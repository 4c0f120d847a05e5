#include "cli/diff/listing.h"

#include <stdio.h>

#include "cli/pool.h"
#include "cli/render/model.h"
#include "cli/render/table.h"
#include "cli/text.h"

static void print_rows(const struct diff *diff)
{
    const struct inferd_difference *culprit = diff_culprit(diff);
    struct table table = {"", "lllrrrrl"};
    table_add(&table, "LAYER", "OP", "TYPE", "MAX ERROR", "RELATIVE", "SNR", "OVERFLOWS", "");
    for (size_t i = 0; i < diff_row_count(diff); i++) {
        const struct inferd_difference *row = diff_row(diff, i);
        const char *mark = row == culprit ? "<- first past" : "past";
        table_add(&table, row_name(row), row_is_output(row) ? "(output)" : row->op, row_types(row),
                  number_text(row->max_error, 3), number_text(row->relative_error, 3), row_snr(row),
                  row_overflows(diff, row), row->past_tolerance ? mark : "");
    }
    table_print(&table);
}

static void print_ranking(const struct diff *diff)
{
    struct table table = {"", "rllrr"};
    table_add(&table, "RANK", "LAYER", "OP", "ADDS TO OUTPUTS", "SHARE");
    for (size_t i = 0; i < diff_ranked_count(diff); i++) {
        const struct inferd_ranked_layer *ranked = diff->comparison->ranking[i];
        table_add(&table, format("%zu", i + 1), ranked->layer, ranked->op,
                  number_text(ranked->added_error, 3), ranked_share(ranked));
    }
    table_print(&table);
    putchar('\n');
}

void diff_print(const struct diff *diff, const char *page_path)
{
    printf("%s\n\n",
           printable(format("%s (%s) against %s (%s)", diff->model->name, options_text(diff->model),
                            diff_baseline_name(diff), diff_baseline_options(diff))));
    print_rows(diff);
    putchar('\n');
    const struct inferd_difference *culprit = diff_culprit(diff);
    const bool shows_ranking = diff_ranked_count(diff) > 0 && (culprit || diff->sample_count > 0);
    if (shows_ranking)
        print_ranking(diff);
    if (page_path)
        printf("Saved the page as %s\n", printable(page_path));
    if (shows_ranking && diff->sample_count == 0)
        puts(printable(diff_top_ranked(diff)));
    if (culprit)
        printf("%s\n%s\n", diff_outcome(diff), printable(diff_explanation(diff, culprit)));
    puts(printable(diff_verdict(diff)));
    if (shows_ranking && diff->sample_count > 0)
        puts(printable(diff_top_ranked(diff)));
}

static json_object *side_json(const struct inferd_difference_side *side)
{
    json_object *object = json_object_new_object();
    json_set(object, "type", json_text(inferd_type_name(side->type)));
    json_set_summary(object, &side->summary);
    json_set(object, "overflow_count", json_number(side->overflow_count));
    json_object *bins = json_set(object, "histogram", json_object_new_array());
    for (size_t i = 0; i < side->bin_count; i++)
        json_push(bins, json_number(side->histogram[i]));
    return object;
}

static json_object *row_json(const struct inferd_difference *row)
{
    json_object *object = json_object_new_object();
    json_set(object, "tensor", json_text(row->tensor));
    json_object *shape = json_set(object, "shape", json_object_new_array());
    for (int32_t i = 0; i < row->rank; i++)
        json_push(shape, json_number(row->shape[i]));
    if (!row_is_output(row)) {
        json_set(object, "layer", json_text(row->layer));
        json_set(object, "op", json_text(row->op));
        json_set(object, "replaced", json_texts(row->replaced, row->replaced_count));
    }
    json_set(object, "max_error", json_number(row->max_error));
    json_set(object, "relative_error", json_number(row->relative_error));
    json_set(object, "snr_db", json_number(row->snr_db));
    json_set(object, "past_tolerance", json_object_new_boolean(row->past_tolerance));
    json_set(object, "model", side_json(row->model));
    json_set(object, "baseline", side_json(row->baseline));
    json_set(object, "histogram_low", json_number(row->histogram_low));
    json_set(object, "histogram_high", json_number(row->histogram_high));
    return object;
}

static json_object *ranking_json(const struct inferd_comparison *comparison)
{
    json_object *ranking = json_object_new_array();
    for (size_t i = 0; i < comparison->ranking_count; i++) {
        const struct inferd_ranked_layer *ranked = comparison->ranking[i];
        json_object *object = json_push(ranking, json_object_new_object());
        json_set(object, "layer", json_text(ranked->layer));
        json_set(object, "op", json_text(ranked->op));
        json_set(object, "added_error", json_number(ranked->added_error));
        json_set(object, "share", json_number(ranked->share));
    }
    return ranking;
}

json_object *diff_json(const struct diff *diff, const char *page_path)
{
    const struct inferd_difference *culprit = diff_culprit(diff);
    json_object *root = json_object_new_object();
    json_set(root, "model", json_text(diff->model->name));
    json_set(root, "baseline", diff->baseline ? json_text(diff->baseline->name) : NULL);
    json_set(root, "tolerance", json_number(diff->comparison->tolerance));
    json_set(root, "first_past_tolerance", culprit ? row_json(culprit) : NULL);
    json_object *layers = json_set(root, "layers", json_object_new_array());
    json_object *outputs = json_set(root, "outputs", json_object_new_array());
    for (size_t i = 0; i < diff_row_count(diff); i++)
        json_push(i < diff->comparison->layer_count ? layers : outputs,
                  row_json(diff_row(diff, i)));
    json_set(root, "ranking", ranking_json(diff->comparison));
    if (page_path)
        json_set(root, "file", json_text(page_path));
    return root;
}
