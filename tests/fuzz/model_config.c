/* The bytes are a config.pbtxt and a label file, for a small model. */
#include "base/log.h"
#include "fuzz/fuzz.h"
#include "models/adder.h"
#include "models/build.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    log_configure(LOG_LEVEL_ERROR, LOG_FORMAT_TEXT);
    const struct override_file files[] = {
        {"m", adder_onnx, sizeof adder_onnx - 1},
        {"w", &adder_addend, sizeof adder_addend},
        {"labels.txt", data, size},
    };
    struct error err = {0};
    struct memory_folder memory;
    struct config config = {0};
    struct recipe recipe = {
        .name = "m", .folder = &memory.folder, .file = {1, "m"}, .config = &config, .threads = 1};
    struct model *model = NULL;
    if (memory_folder_init(&memory, files, COUNT_OF(files), &err) &&
        config_parse(&config, data, size, &err))
        model = model_build(&recipe, &err);
    REQUIRE(model || (err.code != ERR_NONE && err.code != ERR_INTERNAL), "%s\n", err.message);
    model_unref(model);
    config_free(&config);
    return 0;
}
