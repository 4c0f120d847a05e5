#include "cli/diff/findings.h"

#include <inttypes.h>
#include <math.h>

#include "cli/formats/element.h"
#include "cli/pool.h"
#include "cli/render/model.h"
#include "cli/text.h"

size_t diff_row_count(const struct diff *diff)
{
    return diff->comparison->layer_count + diff->comparison->output_count;
}

const struct inferd_difference *diff_row(const struct diff *diff, size_t index)
{
    size_t layers = diff->comparison->layer_count;
    return index < layers ? diff->comparison->layers[index]
                          : diff->comparison->outputs[index - layers];
}

const struct inferd_difference *diff_culprit(const struct diff *diff)
{
    for (size_t i = 0; i < diff_row_count(diff); i++)
        if (diff_row(diff, i)->past_tolerance)
            return diff_row(diff, i);
    return NULL;
}

const char *diff_baseline_name(const struct diff *diff)
{
    return diff->baseline ? diff->baseline->name : "the baseline";
}

const char *diff_baseline_options(const struct diff *diff)
{
    return diff->baseline ? options_text(diff->baseline) : "reference backend, fp32, unoptimised";
}

const char *diff_verdict(const struct diff *diff)
{
    const struct inferd_comparison *comparison = diff->comparison;
    const struct inferd_difference *row = diff_culprit(diff);
    if (!row)
        return format("Within the tolerance of %g: %s and %s", comparison->tolerance,
                      counted(comparison->layer_count, "layer"),
                      counted(comparison->output_count, "output"));
    if (row_is_output(row))
        return format("First output past the tolerance of %g: %s", comparison->tolerance,
                      row->tensor);
    const char *fused = row->replaced_count > 0
                            ? format(", fused with %s", join(row->replaced, row->replaced_count))
                            : "";
    return format("First layer past the tolerance of %g: %s (%s)%s", comparison->tolerance,
                  row->layer, row->op, fused);
}

static const char *explain_overflow(const struct diff *diff, const struct inferd_difference *row)
{
    bool in_model = row->model->overflow_count > 0;
    const struct inferd_difference_side *side = in_model ? row->model : row->baseline;
    const struct inferd_summary *other = &(in_model ? row->baseline : row->model)->summary;
    const char *names[] = {diff_baseline_name(diff), diff->model->name};
    const char *count =
        format("Tensor %s has %s in %s", row->tensor,
               counted(side->overflow_count,
                       side->summary.nan_count > 0 ? "NaN or infinite value" : "infinite value"),
               names[in_model]);
    double peak = fmax(fabs(other->min), fabs(other->max));
    if (!type_is_float(side->type) || !(peak > type_highest(side->type)))
        return format("%s, where %s differs.", count, names[!in_model]);
    return format("%s: it reaches %g in %s, and %s ends at %Lg.", count, peak, names[!in_model],
                  inferd_type_name(side->type), type_highest(side->type));
}

const char *diff_explanation(const struct diff *diff, const struct inferd_difference *row)
{
    if (row->model->overflow_count > 0 || row->baseline->overflow_count > 0)
        return explain_overflow(diff, row);
    if ((row->model->type == INFERD_BYTES) != (row->baseline->type == INFERD_BYTES))
        return format("Tensor %s has another type in %s.", row->tensor, diff_baseline_name(diff));
    if (row->model->type == INFERD_BYTES && isfinite(row->max_error))
        return format("Tensor %s has other strings in %s.", row->tensor, diff_baseline_name(diff));
    if (isinf(row->max_error) && row_is_output(row))
        return format("Tensor %s has another shape in %s.", row->tensor, diff_baseline_name(diff));
    return format("Tensor %s is off by up to %s, which is %s of its largest magnitude.",
                  row->tensor, number_text(row->max_error, 3), number_text(row->relative_error, 3));
}

const char *diff_outcome(const struct diff *diff)
{
    double worst = 0;
    bool past = false;
    for (size_t i = 0; i < diff->comparison->output_count; i++) {
        worst = fmax(worst, diff->comparison->outputs[i]->relative_error);
        past |= diff->comparison->outputs[i]->past_tolerance;
    }
    return format("At the outputs the relative error is %s, %s the tolerance.",
                  number_text(worst, 3), past ? "past" : "still within");
}

size_t diff_ranked_count(const struct diff *diff)
{
    enum { MOST_SHOWN = 10 };
    const size_t count = diff->comparison->ranking_count;
    return count < MOST_SHOWN ? count : MOST_SHOWN;
}

const char *diff_top_ranked(const struct diff *diff)
{
    const struct inferd_ranked_layer *top = diff->comparison->ranking[0];
    return format("Adds the most error, so try it with --keep-fp32 first: %s (%s)", top->layer,
                  top->op);
}

const char *ranked_share(const struct inferd_ranked_layer *ranked)
{
    return format("%.1f%%", 100 * ranked->share);
}

bool row_is_output(const struct inferd_difference *row)
{
    return !row->op[0];
}

const char *row_name(const struct inferd_difference *row)
{
    return row_is_output(row) ? row->tensor : row->layer;
}

const char *row_types(const struct inferd_difference *row)
{
    const char *model = inferd_type_name(row->model->type);
    return row->model->type == row->baseline->type
               ? model
               : format("%s/%s", model, inferd_type_name(row->baseline->type));
}

/* After an overflow the ratio covers only the finite elements, and would flatter the layer. */
const char *row_snr(const struct inferd_difference *row)
{
    if (row->max_error == 0)
        return "exact";
    return isfinite(row->max_error) && !isnan(row->snr_db) ? format("%.1f dB", row->snr_db) : "-";
}

const char *row_overflows(const struct diff *diff, const struct inferd_difference *row)
{
    const char *parts[2];
    size_t count = 0;
    if (row->model->overflow_count > 0)
        parts[count++] = format("%" PRIu64 " in %s", row->model->overflow_count, diff->model->name);
    if (row->baseline->overflow_count > 0)
        parts[count++] =
            format("%" PRIu64 " in %s", row->baseline->overflow_count, diff_baseline_name(diff));
    return count > 0 ? join(parts, count) : "0";
}

struct inferd_tensor row_tensor(const struct inferd_difference *row)
{
    return (struct inferd_tensor){row->tensor, row->model->type, row->rank, row->shape};
}
