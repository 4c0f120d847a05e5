#include "cli/inputs/samples.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/inputs/input_file.h"
#include "cli/problem.h"
#include "cli/text.h"

enum { MAX_NOTES = 3 };

struct listing {
    const char **names;
    size_t count;
};

struct collector {
    struct input_reader reader;
    const char **stems; /* of the model's inputs */
    struct inferd_sample *samples;
    size_t count;
    struct listing skipped;
};

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static bool list_folder(const char *folder, struct listing *listing)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0)
        return problem("cannot read the folder %s: %s", folder, strerror(errno));
    *listing = (struct listing){pool_array((size_t)count, sizeof(char *)), (size_t)count};
    for (int i = 0; i < count; i++) {
        listing->names[i] = format("%s", entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    return true;
}

/* The name without its extension, or NULL if it is not that of an array or an image. */
static const char *tensor_stem(const char *name)
{
    static const char *const extensions[] = {".npy", ".json", ".png", ".jpg", ".jpeg", ".bmp"};
    for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++)
        if (has_extension(name, extensions[i]))
            return format("%.*s", (int)(strlen(name) - strlen(extensions[i])), name);
    return NULL;
}

/* A file may be named as the input is, or as `run --out` would name it. */
static bool find_input(const struct collector *collector, size_t index, const char *folder,
                       struct listing files, const char **path)
{
    const struct inferd_model *model = collector->reader.model;
    const char *name = model->inputs[index].name;
    for (size_t i = 0; i < files.count; i++) {
        const char *stem = tensor_stem(files.names[i]);
        if (!stem || (strcmp(stem, collector->stems[index]) != 0 &&
                      input_named(model, stem) != &model->inputs[index]))
            continue;
        if (*path)
            return problem("both %s and %s could be input \"%s\"", *path, files.names[i], name);
        *path = format("%s/%s", folder, files.names[i]);
    }
    return *path || problem("the sample %s has no %s.npy for input \"%s\"", folder,
                            collector->stems[index], name);
}

static struct inferd_tensor *new_sample(struct collector *collector)
{
    size_t count = collector->reader.model->input_count;
    struct inferd_tensor *tensors = pool_array(count, sizeof *tensors);
    collector->samples[collector->count++] = (struct inferd_sample){tensors, count};
    return tensors;
}

/* With a file for each input. */
static bool add_sample(struct collector *collector, const char *const *paths)
{
    const struct inferd_model *model = collector->reader.model;
    struct inferd_tensor *tensors = new_sample(collector);
    for (size_t i = 0; i < model->input_count; i++)
        if (!input_reader_read(&collector->reader, paths[i], &model->inputs[i], tensors))
            return false;
    return true;
}

/* With one file for all inputs. */
static bool add_bundle(struct collector *collector, const char *path)
{
    struct inferd_tensor *tensors = new_sample(collector);
    if (!input_reader_read(&collector->reader, path, NULL, tensors))
        return false;
    const struct inferd_tensor *missing = first_missing(collector->reader.model, tensors);
    return !missing || problem("the sample %s lacks input \"%s\"", path, missing->name);
}

static bool add_subfolder(struct collector *collector, const char *folder)
{
    size_t count = collector->reader.model->input_count;
    const char **paths = pool_array(count, sizeof *paths);
    struct listing files;
    if (!list_folder(folder, &files))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!find_input(collector, i, folder, files, &paths[i]))
            return false;
    return add_sample(collector, paths);
}

static bool add_entry(struct collector *collector, const char *folder, const char *name)
{
    const char *path = format("%s/%s", folder, name);
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode))
        return add_subfolder(collector, path);
    if (has_extension(name, ".npz") ||
        (has_extension(name, ".json") && collector->reader.model->input_count > 1))
        return add_bundle(collector, path);
    if (tensor_stem(name) && collector->reader.model->input_count == 1)
        return add_sample(collector, &path);
    collector->skipped.names[collector->skipped.count++] = name;
    return true;
}

static bool refuse_empty(const struct collector *collector, const char *folder)
{
    size_t count = collector->reader.model->input_count;
    problem_set(format("there is no sample in %s", folder));
    if (count == 1)
        return advise("A sample is a .npy, .npz or JSON file, or a PNG, JPEG or BMP image.");
    return advise("With %zu inputs, a sample is a .npz file, or a subfolder with a .npy file for "
                  "each of: %s.",
                  count, join(collector->stems, count));
}

static void note_skipped(struct listing skipped)
{
    if (skipped.count > MAX_NOTES)
        note("not samples, so left out: %s and %zu more", join(skipped.names, MAX_NOTES),
             skipped.count - MAX_NOTES);
    else if (skipped.count > 0)
        note("not samples, so left out: %s", join(skipped.names, skipped.count));
}

bool samples_read(const char *folder, const struct arguments *arguments,
                  const struct inferd_model *model, const struct inferd_sample **samples,
                  size_t *count)
{
    struct listing entries;
    struct collector collector = {.stems = file_stems(model->inputs, model->input_count)};
    if (!input_reader_open(&collector.reader, arguments, model) || !list_folder(folder, &entries))
        return false;
    collector.samples = pool_array(entries.count, sizeof *collector.samples);
    collector.skipped.names = pool_array(entries.count, sizeof(char *));

    notes_limit(MAX_NOTES);
    for (size_t i = 0; i < entries.count; i++)
        if (!add_entry(&collector, folder, entries.names[i]))
            return false;
    size_t held_back = notes_resume();
    if (held_back > 0)
        note("and %zu more like these", held_back);
    if (collector.count == 0)
        return refuse_empty(&collector, folder);

    note_skipped(collector.skipped);
    note("using %s from %s", counted(collector.count, "sample"), folder);
    *samples = collector.samples;
    *count = collector.count;
    return input_reader_finish(&collector.reader);
}
