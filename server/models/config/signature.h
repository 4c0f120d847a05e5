/* What clients are told of a model, and how its requests are queued: its config, completed. */
#pragma once

#include "models/config/fit.h"
#include "models/model.h"

struct signature {
    Inference__ModelConfig *config; /* its tensors are in the order of the program's ports */
    struct port_view *inputs, *outputs;
    struct scheduling scheduling;
};

/* For the program of a fitted graph. The signature lives in `arena`, borrows from the config, and
 * has no labels yet. */
bool signature_make(struct signature *signature, struct arena *arena, const struct fit *fit,
                    const struct program_info *info, const char *format, struct error *err);

/* Gives an output the labels that are the lines of a file. */
bool labels_parse(struct port_view *view, const void *data, size_t size, struct arena *arena,
                  struct error *err);
