#include "cli/diff/page.h"

#include "cli/diff/charts.h"
#include "cli/files.h"
#include "cli/pool.h"
#include "cli/render/model.h"
#include "cli/text.h"

static const char style[] =
    ":root{color-scheme:light dark;--page:#fff;--ink:#1f2430;--soft:#667085;--line:#e4e7ec;"
    "--tint:#f5f6f8;--blue:#2563eb;--bars:#a9c4fb;--bad:#d1242f;--bad-tint:#fef0f0;"
    "--good:#15803d;--good-tint:#edfaf1;--limit:#b45309}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#12151c;--ink:#e4e7ec;--soft:#98a2b3;"
    "--line:#2a303c;--tint:#1b2029;--blue:#6ea0ff;--bars:#31549b;--bad:#ff7b81;"
    "--bad-tint:#2d191d;--good:#5fd38a;--good-tint:#14261c;--limit:#f0b35c}}\n"
    "body{max-width:1240px;margin:24px auto;padding:0 24px;background:var(--page);"
    "color:var(--ink);font:14px/1.4 system-ui,sans-serif}\n"
    "h1{margin:0;font-size:22px}h1 span{font-weight:400;color:var(--soft)}\n"
    "h2{margin:20px 0 2px;font-size:15px}\n"
    "p{margin:2px 0}small,.aside{color:var(--soft)}small{font-size:11px}\n"
    "h1,p,.name{overflow-wrap:anywhere}\n"
    ".verdict{display:flex;flex-wrap:wrap;gap:8px 24px;align-items:center;margin:14px 0;"
    "padding:12px 16px;border-left:4px solid var(--good);border-radius:6px;"
    "background:var(--good-tint)}\n"
    ".verdict>div:first-child{flex:1 1 420px}.verdict strong{font-size:16px}\n"
    ".verdict.bad{border-color:var(--bad);background:var(--bad-tint)}\n"
    ".verdict .histogram{flex:0 1 380px;align-items:end}.verdict svg{height:64px}\n"
    ".plot{width:100%}.plot text{font-size:11px;fill:var(--soft);dominant-baseline:middle}\n"
    ".end{text-anchor:end}.middle{text-anchor:middle}\n"
    ".lane{fill:var(--tint)}.lane.bad{fill:var(--bad-tint)}.grid{stroke:var(--line)}\n"
    "path.limit{stroke:var(--limit);stroke-dasharray:6 4}.plot text.limit{fill:var(--limit)}\n"
    ".curve{fill:none;stroke:var(--blue);stroke-width:1.2;opacity:.55}\n"
    ".point{fill:var(--blue)}.point.bad{fill:var(--bad)}.point:hover{stroke:var(--ink)}\n"
    ".marker{stroke:var(--bad);stroke-dasharray:2 3}\n"
    ".plot text.culprit{fill:var(--bad);font-weight:600;font-size:12px}\n"
    ".histogram{display:flex;gap:6px;align-items:center;white-space:nowrap}\n"
    ".histogram small{flex:0 0 54px}.histogram small:first-child{text-align:right}\n"
    ".histogram svg{flex:1;width:130px;overflow:visible}td svg{height:26px}\n"
    ".model{fill:var(--bars)}\n"
    ".baseline{fill:none;stroke:var(--ink);stroke-width:.8;vector-effect:non-scaling-stroke}\n"
    ".key{display:inline-block;width:14px;height:9px;margin:0 4px 0 8px;background:var(--bars)}\n"
    ".key.outline{background:none;box-shadow:inset 0 0 0 1px var(--ink)}\n"
    "table{width:100%;border-collapse:collapse;font-size:13px;line-height:1.25;"
    "font-variant-numeric:tabular-nums}\n"
    "th,td{padding:4px 8px;border-bottom:1px solid var(--line);text-align:right;"
    "white-space:nowrap}\n"
    "th{position:sticky;top:0;padding-block:8px;background:var(--page);color:var(--soft)}\n"
    "th:last-child{text-align:center}td:last-child{text-align:left}\n"
    ".name{text-align:left;white-space:normal}td small{display:block}\n"
    "tr{scroll-margin-top:120px}tr:target{outline:2px solid var(--blue)}\n"
    "tr.bad .judged{color:var(--bad);font-weight:600}tr.first{background:var(--bad-tint)}\n";

static void write_head(FILE *stream, const struct diff *diff)
{
    const char *model = markup_text(diff->model->name);
    const char *baseline = markup_text(diff_baseline_name(diff));
    fprintf(stream,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width\">\n"
            "<meta http-equiv=\"Content-Security-Policy\"\n"
            " content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
            "<title>%s against %s</title>\n<style>\n%s</style>\n",
            model, baseline, style);
    fprintf(stream, "<h1>%s <span>against</span> %s</h1>\n", model, baseline);
    fprintf(stream, "<p class=\"aside\">Model: %s. Baseline: %s.</p>\n", options_text(diff->model),
            diff_baseline_options(diff));
}

static void write_verdict(FILE *stream, const struct diff *diff)
{
    const struct inferd_difference *culprit = diff_culprit(diff);
    fprintf(stream, "<div class=\"verdict%s\"><div><p><strong>%s</strong></p>\n",
            culprit ? " bad" : "", markup_text(diff_verdict(diff)));
    if (culprit)
        fprintf(stream, "<p>%s %s</p>", markup_text(diff_explanation(diff, culprit)),
                diff_outcome(diff));
    fputs("</div>\n", stream);
    if (culprit)
        chart_histogram(stream, culprit);
    fputs("</div>\n", stream);
}

static const char *remark_on(const struct inferd_difference *row)
{
    if (row_is_output(row))
        return "output, from a run with no taps";
    if (row->replaced_count == 0)
        return row->op;
    return format("%s, fused with %s", row->op, join(row->replaced, row->replaced_count));
}

static void write_row(FILE *stream, const struct diff *diff, size_t index, bool is_culprit)
{
    const struct inferd_difference *row = diff_row(diff, index);
    struct inferd_tensor tensor = row_tensor(row);
    fprintf(stream, "<tr id=\"row-%zu\" class=\"%s%s\"><td class=\"aside\">%zu</td>", index + 1,
            row->past_tolerance ? "bad" : "", is_culprit ? " first" : "", index + 1);
    fprintf(stream, "<td class=\"name\">%s<small>%s</small></td>", markup_text(row_name(row)),
            markup_text(remark_on(row)));
    fprintf(stream, "<td title=\"%s\">%s<small>%s</small></td>", markup_text(row->tensor),
            row_types(row), shape_text(&tensor));
    fprintf(stream, "<td>%s</td><td class=\"judged\">%s</td><td>%s</td><td>%s</td>\n<td>",
            number_text(row->max_error, 3), number_text(row->relative_error, 3), row_snr(row),
            markup_text(row_overflows(diff, row)));
    chart_histogram(stream, row);
    fputs("</td></tr>\n", stream);
}

static void write_table(FILE *stream, const struct diff *diff)
{
    fprintf(stream,
            "<h2>Layers and outputs</h2>\n<p class=\"aside\">Histograms count the finite values on "
            "a logarithmic scale:"
            " <span class=\"key\"></span>%s <span class=\"key outline\"></span>%s</p>\n",
            markup_text(diff->model->name), markup_text(diff_baseline_name(diff)));
    fputs("<table>\n<thead><tr><th>Depth</th><th class=\"name\">Layer</th><th>Tensor</th>"
          "<th>Max "
          "error</th><th>Relative</th><th>SNR</th><th>Overflows</th><th>Values</th></tr></thead>\n",
          stream);
    const struct inferd_difference *culprit = diff_culprit(diff);
    for (size_t i = 0; i < diff_row_count(diff); i++)
        write_row(stream, diff, i, diff_row(diff, i) == culprit);
    fputs("</table>\n", stream);
}

static void write_ranking(FILE *stream, const struct diff *diff)
{
    fputs("<h2>The error that each layer adds</h2>\n<p class=\"aside\">Measured at the outputs, by "
          "changing one layer at a time. Keep those at the top in fp32 first.</p>\n"
          "<table>\n<thead><tr><th>Rank</th><th class=\"name\">Layer</th><th>Adds</th>"
          "<th>Share</th></tr></thead>\n",
          stream);
    for (size_t i = 0; i < diff_ranked_count(diff); i++) {
        const struct inferd_ranked_layer *ranked = diff->comparison->ranking[i];
        fprintf(stream,
                "<tr><td class=\"aside\">%zu</td><td class=\"name\">%s<small>%s</small></td>"
                "<td>%s</td><td>%s</td></tr>\n",
                i + 1, markup_text(ranked->layer), markup_text(ranked->op),
                number_text(ranked->added_error, 3), ranked_share(ranked));
    }
    fputs("</table>\n", stream);
}

static void write_page(FILE *stream, const void *content)
{
    const struct diff *diff = content;
    write_head(stream, diff);
    write_verdict(stream, diff);
    fputs(
        "<h2>Relative error against depth</h2>\n<p class=\"aside\">The largest difference in each "
        "tensor, as a share of its largest magnitude. Squares are outputs. Click a point for its "
        "row.</p>\n",
        stream);
    chart_errors(stream, diff);
    if (diff_ranked_count(diff) > 0)
        write_ranking(stream, diff);
    write_table(stream, diff);
    fputs("</html>\n", stream);
}

bool page_save(const char *path, const struct diff *diff)
{
    return write_file(path, write_page, diff);
}
