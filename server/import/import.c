#include "import/import.h"

#include "base/checked.h"
#include "import/foreign.h"

struct graph *import_file(const struct model_files *files, const char **format, struct error *err)
{
    uint8_t start[FOREIGN_SAMPLE_SIZE];
    const size_t size = MIN(files->model->size, sizeof start);
    if (!file_read(files->model, 0, size, start, err))
        return NULL;
    if (is_tflite(start, size)) {
        *format = "tflite";
        return import_tflite(files, err);
    }
    /* ONNX has no signature, so it gets the first try: a model may resemble anything by chance. */
    *format = "onnx";
    bool recognised = false;
    struct graph *graph = import_onnx(files, &recognised, err);
    const char *kind = recognised ? NULL : foreign_file_kind(start, size);
    if (kind)
        error_set(err, ERR_INVALID, "expected an ONNX or TFLite model, but the file is %s", kind);
    return graph;
}
