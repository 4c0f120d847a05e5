/* MelWeightMatrix: a column for each band, with a triangle over the bins of a spectrogram. */
#include "ops/elementwise/map.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/op.h"

enum { BANDS, DFT_LENGTH, SAMPLE_RATE, LOWER_EDGE, UPPER_EDGE };

static bool mel_check(struct node *n, struct error *err)
{
    n->out[0]->type = DT_F32;
    if (!require_floats(n, LOWER_EDGE, UPPER_EDGE + 1, err) ||
        !output_type_from_attr(n, "output_datatype", err))
        return false;
    return dtype_in(n->out[0]->type, TYPES_NUMBER) ||
           fail(err, ERR_UNSUPPORTED, "expected a result of numbers, got %s",
                dtype_name(n->out[0]->type));
}

static bool mel_infer(struct node *n, struct error *err)
{
    static const char *const names[] = {"num_mel_bins", "dft_length", "sample_rate",
                                        "lower_edge_hertz", "upper_edge_hertz"};
    for (int i = 0; i <= UPPER_EDGE; i++)
        if (!require_single(n, i, names[i], err))
            return false;
    const int64_t bands = tensor_get_int(n->in[BANDS], 0);
    const int64_t length = tensor_get_int(n->in[DFT_LENGTH], 0);
    n->out[0]->shape = (struct shape){2, {length / 2 + 1, bands}};
    return require_within(bands, names[BANDS], 0, MAX_ELEMENTS, err) &&
           require_within(length, names[DFT_LENGTH], 0, MAX_ELEMENTS, err);
}

static double mels_of(double hertz)
{
    return 2595 * log10(1 + hertz / 700);
}

static double bin_of(const struct node *n, double hertz)
{
    return floor((tensor_get(n->in[DFT_LENGTH], 0) + 1) * hertz /
                 tensor_get(n->in[SAMPLE_RATE], 0));
}

/* The bin of one of the points, evenly spaced in mels, at which triangles start, peak and end. As
 * the standard has it, the last is one step short of the upper edge. */
static int64_t corner(const struct node *n, int64_t index)
{
    const int64_t *dims = n->out[0]->shape.dims;
    const double low = mels_of(tensor_get(n->in[LOWER_EDGE], 0));
    const double step = (mels_of(tensor_get(n->in[UPPER_EDGE], 0)) - low) / (double)(dims[1] + 2);
    const double bin = bin_of(n, 700 * (pow(10, (low + step * (double)index) / 2595) - 1));
    return (int64_t)fmin(fmax(bin, 0), (double)(dims[0] - 1));
}

static bool mel_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const struct tensor *y = n->out[0];
    const int64_t bands = y->shape.dims[1];
    const double lower = tensor_get(n->in[LOWER_EDGE], 0), upper = tensor_get(n->in[UPPER_EDGE], 0);
    if (!require_within(tensor_get_int(n->in[SAMPLE_RATE], 0), "sample_rate", 1, INT64_MAX, err))
        return false;
    if (!(lower >= 0 && lower <= upper && bin_of(n, upper) < (double)y->shape.dims[0]))
        return fail(err, ERR_INVALID,
                    "expected edges that rise, from 0 Hz to half the sample rate, got %g and %g",
                    lower, upper);
    view_fill(view_of(y), &y->shape, NULL, 0);
    for (int64_t band = 0; band < bands; band++) {
        const int64_t start = corner(n, band), peak = corner(n, band + 1),
                      end = corner(n, band + 2);
        for (int64_t bin = start; bin < peak; bin++)
            tensor_set(y, bin * bands + band, (double)(bin - start) / (double)(peak - start));
        tensor_set(y, peak * bands + band, 1);
        for (int64_t bin = peak + 1; bin < end; bin++)
            tensor_set(y, bin * bands + band, (double)(end - bin) / (double)(end - peak));
    }
    return true;
}

const struct op op_mel_weight_matrix = {
    .name = "MelWeightMatrix",
    .min_inputs = 5,
    .max_inputs = 5,
    .types = TYPES_INDEX,
    .like_first = INPUT_BIT(DFT_LENGTH) | INPUT_BIT(SAMPLE_RATE),
    .value_inputs = INPUT_BIT(BANDS) | INPUT_BIT(DFT_LENGTH),
    .setting_inputs = INPUT_BIT(LOWER_EDGE) | INPUT_BIT(UPPER_EDGE),
    .attrs = ATTRS({"output_datatype", ATTR_INT}),
    .check = mel_check,
    .infer = mel_infer,
    .reference = mel_reference,
};
