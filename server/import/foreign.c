#include "import/foreign.h"

#include <string.h>

#include "base/checked.h"

#define EXPORT "; export the model to ONNX"
#define UNPACK "; unpack it first"
#define SIGNATURE(offset, bytes, kind)                                                             \
    {                                                                                              \
        (offset), (bytes), sizeof(bytes) - 1, (kind)                                               \
    }

static const struct signature {
    size_t offset;
    const char *bytes;
    size_t size;
    const char *kind;
} signatures[] = {
    SIGNATURE(0, "version https://git-lfs",
              "a Git LFS pointer; fetch the model itself with \"git lfs pull\""),
    SIGNATURE(0, "PK\3\4", "a zip archive, as PyTorch checkpoints and Keras files are" EXPORT),
    SIGNATURE(0, "\x80\2", "a Python pickle, as older PyTorch checkpoints are" EXPORT),
    SIGNATURE(0, "\x80\3", "a Python pickle" EXPORT),
    SIGNATURE(0, "\x80\4", "a Python pickle" EXPORT),
    SIGNATURE(0, "\x80\5", "a Python pickle" EXPORT),
    /* The upper half of the header's 64-bit length, and the start of its JSON. */
    SIGNATURE(4, "\0\0\0\0{", "a safetensors file, which holds weights but no graph" EXPORT),
    SIGNATURE(0, "GGUF", "a GGUF file" EXPORT),
    SIGNATURE(0, "\x89HDF\r\n", "an HDF5 file, as Keras writes them" EXPORT),
    SIGNATURE(4, "ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it came from"),
    SIGNATURE(0, "\x93NUMPY", "a NumPy array"),
    SIGNATURE(0, "\x89PNG", "a PNG image"),
    SIGNATURE(0, "\xFF\xD8\xFF", "a JPEG image"),
    SIGNATURE(0, "\x1F\x8B", "compressed with gzip" UNPACK),
    SIGNATURE(1, "7zXZ\0", "compressed with xz" UNPACK),
    SIGNATURE(0, "\x28\xB5\x2F\xFD", "compressed with zstd" UNPACK),
    SIGNATURE(4, "1AY&SY", "compressed with bzip2" UNPACK),
    SIGNATURE(257, "ustar", "a tar archive" UNPACK),
};

static const char *text_kind(const unsigned char *bytes, size_t size)
{
    char sample[FOREIGN_SAMPLE_SIZE + 1] = {0};
    size = MIN(size, FOREIGN_SAMPLE_SIZE);
    for (size_t i = 0; i < size; i++)
        if (bytes[i] < ' ' && bytes[i] != '\t' && bytes[i] != '\r' && bytes[i] != '\n')
            return NULL;
    memcpy(sample, bytes, size);
    if (strcasestr(sample, "<!doctype html") || strcasestr(sample, "<html"))
        return "an HTML page; download the raw file that the page links to";
    const char *start = sample + strspn(sample, " \t\r\n");
    if (*start == '<')
        return "an XML document";
    if (*start == '{' || *start == '[')
        return "a JSON document";
    return "plain text";
}

const char *foreign_file_kind(const void *data, size_t size)
{
    if (size == 0)
        return "empty";
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        const struct signature *signature = &signatures[i];
        if (size >= signature->offset + signature->size &&
            memcmp((const char *)data + signature->offset, signature->bytes, signature->size) == 0)
            return signature->kind;
    }
    return text_kind(data, size);
}
