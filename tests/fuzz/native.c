#include "fuzz/fuzz.h"
#include "fuzz/run_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    use_small_limits();
    struct error err = {0};
    run_imported(import_native(data, size, &err), &err, size);
    return 0;
}
