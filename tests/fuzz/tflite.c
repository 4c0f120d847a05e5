#include "fuzz/fuzz.h"
#include "fuzz/run_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_file("tflite", data, size);
    return 0;
}
