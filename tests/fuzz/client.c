/* What the clients read: inferctl's files here, and the daemon's replies in the other parts. */
#include "cli/formats/convert.h"
#include "cli/formats/element.h"
#include "cli/formats/external_data.h"
#include "cli/formats/json_in.h"
#include "cli/formats/labels.h"
#include "cli/formats/npy.h"
#include "cli/formats/npz.h"
#include "cli/formats/orientation.h"
#include "cli/inputs/table_input.h"
#include "cli/problem.h"
#include "cli/text.h"
#include "fuzz/client_parsers.h"
#include "fuzz/memory_file.h"

/* A reply may announce 2 GiB, which costs nothing until it comes, except under the sanitizer. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "max_allocation_size_mb=64";
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void check_problem(void)
{
    REQUIRE(*problem_message(), "a refusal has no message\n");
}

void check_data(const struct inferd_tensor *tensor)
{
    if (tensor->type != INFERD_BYTES) {
        REQUIRE(tensor_byte_count(tensor) == tensor->size, "%s has %zu bytes\n",
                tensor_text(tensor), tensor->size);
        return;
    }
    size_t count = 0, offset = 0;
    for (struct inferd_string string; inferd_strings_next(tensor, &offset, &string);)
        count++;
    REQUIRE(count == element_count(tensor) && offset == tensor->size, "%s has %zu strings\n",
            tensor_text(tensor), count);
}

/* `choice` is the type of the input that the array is for. */
static void use_array(struct inferd_tensor tensor, uint8_t choice)
{
    check_data(&tensor);
    const struct inferd_quantization halves = {1, &(float){0.5F}, &(int32_t){3}};
    struct inferd_tensor input = {"x", choice % 32, 2, (int64_t[]){INFERD_DIM_FREE, 3}};
    if (choice >= 128 && (input.type == INFERD_INT8 || input.type == INFERD_UINT8))
        input.quantization = &halves;
    if (type_is_readable(input.type) && !fit_to_input(&tensor, &input, "file"))
        check_problem();
}

static void parse_arrays(uint8_t choice, const uint8_t *data, size_t size)
{
    struct bytes content;
    REQUIRE(read_file(memory_file(data, size), &content), "%s\n", problem_message());
    struct inferd_tensor only = {0};
    struct arrays arrays = {&only, 1};
    if (!is_npy(content) && !is_npz(content) && !is_json(content))
        return;
    if (is_npy(content)   ? npy_parse(content, &only)
        : is_npz(content) ? npz_parse(content, &arrays)
                          : json_parse_arrays(content, (struct arrays){0}, &arrays))
        for (size_t i = 0; i < arrays.count; i++)
            use_array(arrays.items[i], choice);
    else
        check_problem();
}

/* `choice` picks the model's inputs, and the options. */
static void parse_table(uint8_t choice, const uint8_t *data, size_t size)
{
    static const int64_t column[] = {INFERD_DIM_FREE, 1}, matrix[] = {INFERD_DIM_FREE, 3};
    struct inferd_tensor inputs[] = {
        {"city", INFERD_BYTES, 2, column},  {"age", INFERD_INT64, 2, column},
        {"_2_m_", INFERD_FP32, 2, column},  {"x", INFERD_FP16, 2, matrix},
        {"words", INFERD_BYTES, 2, matrix}, {"any", INFERD_FP64, INFERD_RANK_UNKNOWN},
    };
    const struct arrays models[] = {{inputs, 3},     {inputs, 1},     {inputs + 2, 1},
                                    {inputs + 3, 1}, {inputs + 4, 1}, {inputs + 5, 1},
                                    {inputs + 2, 2}, {inputs + 1, 1}};
    struct column_choice columns = {"x", (const char *[]){"age", "2 (m)", "age"}, 3};
    const struct table_options options = {.decimal_mark = choice & 8 ? ',' : '\0',
                                          .choices = &columns,
                                          .choice_count = (choice & 16) != 0};
    struct arrays arrays;
    if (!table_to_inputs((struct bytes){data, size}, models[choice % 8], choice & 32, &options,
                         "file", &arrays)) {
        check_problem();
        return;
    }
    for (size_t i = 0; i < arrays.count; i++) {
        check_data(&arrays.items[i]);
        REQUIRE(arrays.items[i].shape[0] == arrays.items->shape[0], "the rows differ\n");
    }
}

static void parse_labels(uint8_t choice, const uint8_t *data, size_t size)
{
    struct labels labels;
    if (!labels_parse((struct bytes){data, size}, &labels)) {
        check_problem();
        return;
    }
    const char *const *chosen = labels_for(&labels, choice);
    for (size_t i = 0; chosen && i < choice; i++)
        text_width(shortened(printable(chosen[i]), 8));
}

static void parse_exif(uint8_t choice, const uint8_t *data, size_t size)
{
    (void)choice;
    orientation_of((struct bytes){data, size});
}

static void parse_model_file(uint8_t choice, const uint8_t *data, size_t size)
{
    (void)choice;
    const struct inferd_external_file *files = NULL;
    size_t count = 0;
    if (!find_external_files(memory_file(data, size), &files, &count))
        check_problem();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct parser parsers[] = {
        {'a', parse_arrays},        {'l', parse_labels},
        {'o', parse_model_file},    {'r', parse_reply},
        {'h', parse_http2_replies}, {'t', parse_tiny_response},
        {'m', parse_tiny_message},  {'e', parse_exif},
        {'c', parse_table},         {0},
    };
    static bool is_quiet;
    is_quiet = is_quiet || freopen("/dev/null", "w", stdout);
    notes_limit(0);
    problem_set("");
    run_parser(parsers, data, size);
    pool_release();
    return 0;
}
