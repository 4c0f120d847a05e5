#include "cli/files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "cli/problem.h"

/* As much as a request can carry. */
#define MAX_FILE_SIZE ((size_t)INT32_MAX)

static bool read_stream(FILE *stream, struct bytes *content)
{
    uint8_t *data = NULL;
    size_t size = 0;
    for (size_t capacity = 1 << 16;; capacity *= 2) {
        uint8_t *larger = realloc(data, capacity + 1);
        if (!larger)
            pool_exhausted();
        data = larger;
        size += fread(data + size, 1, capacity - size, stream);
        if (size < capacity || size > MAX_FILE_SIZE)
            break;
    }
    int code = ferror(stream) ? errno : 0;
    data[size] = '\0';
    *content = (struct bytes){pool_adopt(data, free), size};
    errno = size > MAX_FILE_SIZE ? EFBIG : code;
    return errno == 0;
}

bool read_file(const char *path, struct bytes *content)
{
    FILE *stream = fopen(path, "rb");
    bool ok = (stream && read_stream(stream, content)) ||
              problem("cannot read %s: %s", path, strerror(errno));
    if (stream)
        fclose(stream);
    return ok;
}

bool write_file(const char *path, void (*write)(FILE *stream, const void *content),
                const void *content)
{
    FILE *stream = fopen(path, "wb");
    if (stream) {
        write(stream, content);
        bool written = !ferror(stream);
        if (fclose(stream) == 0 && written)
            return true;
    }
    return problem("cannot write %s: %s", path, strerror(errno));
}

bool make_folder(const char *path)
{
    char *partial = format("%s/", path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0777) != 0 && errno != EEXIST)
            return problem("cannot make the folder %s: %s", partial, strerror(errno));
        *slash = '/';
    }
    struct stat facts;
    return (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode)) ||
           problem("%s is not a folder", path);
}

bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool starts_with(struct bytes content, const char *magic)
{
    return content.size >= strlen(magic) && memcmp(content.data, magic, strlen(magic)) == 0;
}

struct bytes without_mark(struct bytes content)
{
    static const char mark[] = "\xEF\xBB\xBF";
    size_t size = starts_with(content, mark) ? strlen(mark) : 0;
    return (struct bytes){content.data + size, content.size - size};
}

bool text_of(struct bytes content, char **text)
{
    content = without_mark(content);
    if (memchr(content.data, '\0', content.size))
        return problem("it is not UTF-8 text") ||
               advise("If it is UTF-16, save it again as UTF-8.");
    *text = memcpy(pool_array(content.size + 1, 1), content.data, content.size);
    return true;
}
