/* NonMaxSuppression. The shape rule selects the boxes to count them, the workload to list them.
 * Overlaps are computed in fp32, so that one which equals the threshold there still does. */
#include <inttypes.h>

#include "base/checked.h"
#include "ops/elementwise/number.h"
#include "ops/nn/float_operands.h"
#include "ops/vectorised.h"

enum { BOXES, SCORES, MAX_PER_CLASS, IOU_THRESHOLD, SCORE_THRESHOLD };

struct box {
    float low[2], high[2];
};

enum { MAX_BOXES = 1 << 19, GROUP_BOXES = 32 };

/* Chosen boxes, by coordinate, so that a candidate meets a whole group at once. */
struct box_group {
    float low[2][GROUP_BOXES], high[2][GROUP_BOXES], area[GROUP_BOXES];
};

struct selection {
    const struct node *node;
    int64_t classes, boxes, limit;
    float iou_threshold;
    bool centred;
    /* A heap of those still to be judged, with the largest on top. A candidate has its score's rank
     * in the high half, and its box's index, inverted, in the low half. */
    uint64_t *candidates;
    struct box_group *chosen;
};

static struct box read_box(const struct selection *s, int64_t index)
{
    double values[4];
    tensor_read(s->node->in[BOXES], index * 4, 4, values);
    struct box box;
    for (int axis = 0; axis < 2; axis++) {
        float first = (float)values[axis];
        float second = (float)values[axis + 2];
        box.low[axis] = s->centred ? first - second / 2 : fminf(first, second);
        box.high[axis] = s->centred ? first + second / 2 : fmaxf(first, second);
    }
    return box;
}

static float area(const struct box *box)
{
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

VECTORISED static bool overlaps_any(const struct box *box, const struct box_group *groups,
                                    int64_t count, float threshold)
{
    const struct box a = *box;
    const float own_area = area(box);
    int found = 0;
    for (const struct box_group *b = groups; !found && count > 0; b++, count -= GROUP_BOXES) {
        for (int i = 0; i < GROUP_BOXES; i++) {
            const float height = MIN(a.high[0], b->high[0][i]) - MAX(a.low[0], b->low[0][i]);
            const float width = MIN(a.high[1], b->high[1][i]) - MAX(a.low[1], b->low[1][i]);
            const float shared = MAX(height, 0) * MAX(width, 0);
            found |= (i < count) & (shared > 0) &
                     (shared / (own_area + b->area[i] - shared) > threshold);
        }
    }
    return found;
}

static void keep_box(const struct selection *s, int64_t index, const struct box *box)
{
    struct box_group *group = &s->chosen[index / GROUP_BOXES];
    const int64_t place = index % GROUP_BOXES;
    if (place == 0)
        *group = (struct box_group){0};
    for (int axis = 0; axis < 2; axis++) {
        group->low[axis][place] = box->low[axis];
        group->high[axis][place] = box->high[axis];
    }
    group->area[place] = area(box);
}

static uint64_t candidate_of(float score, int64_t box)
{
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    const uint32_t rank = score < 0 ? ~bits : bits | UINT32_C(1) << 31;
    return (uint64_t)rank << 32 | ~(uint32_t)box;
}

static void sift_down(uint64_t *heap, int64_t count, int64_t at, uint64_t moved)
{
    for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += heap[MIN(child + 1, count - 1)] > heap[child];
        if (heap[child] < moved)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

/* A list is the scores of one class in one image. NaN scores are left out. */
static int64_t gather_candidates(const struct selection *s, int64_t list)
{
    const bool bounded = input_count(s->node, SCORE_THRESHOLD) > 0;
    const float threshold = bounded ? (float)tensor_get(s->node->in[SCORE_THRESHOLD], 0) : 0;
    int64_t count = 0;
    double scores[NUMBER_BLOCK];
    for (int64_t first = 0; first < s->boxes; first += NUMBER_BLOCK) {
        const int64_t some = MIN(NUMBER_BLOCK, s->boxes - first);
        tensor_read(s->node->in[SCORES], list * s->boxes + first, some, scores);
        for (int64_t i = 0; i < some; i++)
            if (bounded ? (float)scores[i] > threshold : !isnan(scores[i]))
                s->candidates[count++] = candidate_of((float)scores[i], first + i);
    }
    FOR_EACH_POLLED (i, count / 2)
        sift_down(s->candidates, count, count / 2 - 1 - i, s->candidates[count / 2 - 1 - i]);
    return count;
}

/* Returns how many boxes of a list are chosen, and writes their rows unless `rows` is NULL. */
static int64_t choose(const struct selection *s, int64_t list, int64_t *rows)
{
    const int64_t image = list / s->classes;
    int64_t chosen = 0;
    for (int64_t left = gather_candidates(s, list); left > 0 && chosen < s->limit;) {
        const int64_t best = ~(uint32_t)s->candidates[0];
        left--;
        sift_down(s->candidates, left, 0, s->candidates[left]);
        const struct box box = read_box(s, image * s->boxes + best);
        checkpoint_poll(GROUP_BOXES + chosen / 4);
        if (overlaps_any(&box, s->chosen, chosen, s->iou_threshold))
            continue;
        if (rows)
            memcpy(rows + 3 * chosen, (int64_t[]){image, list % s->classes, best},
                   3 * sizeof *rows);
        keep_box(s, chosen++, &box);
    }
    return chosen;
}

static float iou_threshold(const struct node *n)
{
    return node_input(n, IOU_THRESHOLD) ? (float)tensor_get(n->in[IOU_THRESHOLD], 0) : 0;
}

/* Counts the rows of the output, and writes them unless `rows` is NULL. */
static bool select_boxes(const struct node *n, int64_t *rows, int64_t *count, struct error *err)
{
    const int64_t *dims = n->in[SCORES]->shape.dims;
    const int64_t limit =
        node_input(n, MAX_PER_CLASS) ? tensor_get_int(n->in[MAX_PER_CLASS], 0) : 0;
    struct selection s = {
        .node = n,
        .classes = dims[1],
        .boxes = dims[2],
        .limit = MIN(limit, dims[2]),
        .iou_threshold = iou_threshold(n),
        .centred = attr_int(n, "center_point_box", 0) != 0,
    };
    *count = 0;
    if (s.limit <= 0)
        return true;
    s.candidates = polled_allocate((size_t)s.boxes * sizeof *s.candidates +
                                       divide_up(s.limit, GROUP_BOXES) * sizeof *s.chosen,
                                   err);
    if (!s.candidates)
        return false;
    s.chosen = (void *)(s.candidates + s.boxes);
    for (int64_t list = 0; list < dims[0] * s.classes; list++)
        *count += choose(&s, list, rows ? rows + 3 * *count : NULL);
    polled_free(s.candidates);
    return true;
}

static bool suppression_check(struct node *n, struct error *err)
{
    n->out[0]->type = DT_I64;
    return require_type(n, SCORES, n->op->types, err) &&
           require_type(n, MAX_PER_CLASS, TYPES_INDEX, err) &&
           require_floats(n, IOU_THRESHOLD, n->input_count, err);
}

static bool check_operands(const struct node *n, struct error *err)
{
    const int64_t *dims = n->in[SCORES]->shape.dims;
    if (!require_rank(n, SCORES, "scores", 3, 3, err) ||
        !require_shape(n, BOXES, "boxes", (struct shape){3, {dims[0], dims[2], 4}}, err) ||
        !require_single(n, MAX_PER_CLASS, "max_output_boxes_per_class", err) ||
        !require_single(n, IOU_THRESHOLD, "iou_threshold", err) ||
        !require_single(n, SCORE_THRESHOLD, "score_threshold", err))
        return false;
    if (dims[2] > MAX_BOXES)
        return fail(err, ERR_UNSUPPORTED, "expected at most %d boxes, got %" PRId64, MAX_BOXES,
                    dims[2]);
    float threshold = iou_threshold(n);
    return (threshold >= 0 && threshold <= 1) ||
           fail(err, ERR_INVALID, "expected iou_threshold from 0 to 1, got %g", threshold);
}

static bool suppression_infer(struct node *n, struct error *err)
{
    int64_t count;
    if (!check_operands(n, err) || !select_boxes(n, NULL, &count, err))
        return false;
    n->out[0]->shape = (struct shape){2, {count, 3}};
    return true;
}

static bool suppression_reference(const struct descriptor *d, struct error *err)
{
    int64_t count;
    return select_boxes(&d->node, d->node.out[0]->data, &count, err);
}

const struct op op_non_max_suppression = {
    .name = "NonMaxSuppression",
    .min_inputs = 2,
    .max_inputs = 5,
    .flags = OP_SHAPED_BY_DATA,
    .types = TYPES_HALF | TYPE_BIT(DT_F32),
    .setting_inputs = INPUT_BIT(IOU_THRESHOLD) | INPUT_BIT(SCORE_THRESHOLD),
    .attrs = ATTRS({"center_point_box", ATTR_INT}),
    .check = suppression_check,
    .infer = suppression_infer,
    .reference = suppression_reference,
};
