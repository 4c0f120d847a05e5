/* From files and a config to a model that is ready to serve. */
#pragma once

#include "repository/config/signature.h"
#include "repository/storage/layout.h"
#include "serving/model_source.h"

struct load_options {
    const char *name;
    struct folder *folder;
    struct version_file file;
    bool native;                         /* the file is an encoded inferd.v1.Graph */
    const struct config *config;         /* optional */
    const Inferd__State__Tuning *tuning; /* optional: in place of the config's options */
    struct statistics *statistics;       /* optional: existing statistics to continue */
    int threads;
    bool persistent;
    /* The files or config come from a call that was accepted earlier, perhaps by an older release.
     * Checks added since then must not refuse the model. */
    bool restored;
    bool lacks_default_signature; /* as its StoredVersion says */
};

/* Slow. Logs the model's warnings. */
struct model *model_build(const struct load_options *load, struct error *err);

/* It borrows from `model` and lives in `arena`. NULL when memory runs out. */
Inferd__State__Tuning *tuning_of(const struct model *model, struct arena *arena);
