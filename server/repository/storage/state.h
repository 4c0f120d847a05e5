/* The state folder: a record for each model name that calls have changed, and the files that came
 * with them. For one thread at a time. Names have passed model_check_name. */
#pragma once

#include "formats/protobuf/decode.h"
#include "repository/storage/folder.h"
#include "state/state.pb-c.h"

/* Makes the folder if need be, checks its format and locks it. `path` is borrowed. */
struct state *state_open(const char *path, struct error *err);

/* Accepts NULL. */
void state_close(struct state *state);

/* The names that may have a record. */
bool state_list(struct state *state, struct arena *arena, struct listing *names, struct error *err);

/* Reads a record, and clears away what a change that was cut off left beside it. ERR_NOT_FOUND if
 * there is none. */
Inferd__State__Record *state_read(struct state *state, const char *name, struct decoder *decoder,
                                  struct error *err);

/* Replaces a record at one instant, durably; an empty one is removed. Its files that have no number
 * yet are copied from `source`, and get one. */
bool state_write(struct state *state, const char *name, Inferd__State__Record *record,
                 struct folder *source, struct error *err);

bool record_is_empty(const Inferd__State__Record *record);

/* The files of one stored version. Opening one checks it against the record. */
struct stored_folder {
    struct folder folder;
    const struct state *state;
    const char *name;
    const Inferd__State__StoredVersion *version;
};

struct stored_folder stored_folder(const struct state *state, const char *name,
                                   const Inferd__State__StoredVersion *version);
