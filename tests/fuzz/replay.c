/* Stands in for libFuzzer in other builds: gives a target each file that is named. */
#include <err.h>
#include <sys/stat.h>

#include "fuzz/fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        struct stat status;
        if (!file || fstat(fileno(file), &status) != 0)
            err(EXIT_FAILURE, "%s", argv[i]);
        size_t size = (size_t)status.st_size;
        uint8_t *data = malloc(size ? size : 1);
        if (!data || fread(data, 1, size, file) != size)
            err(EXIT_FAILURE, "%s", argv[i]);
        fclose(file);
        LLVMFuzzerTestOneInput(data, size);
        free(data);
    }
    return EXIT_SUCCESS;
}
