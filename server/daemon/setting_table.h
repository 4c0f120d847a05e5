/* One row for each setting. It yields the flag, the config key, the variable and the manuals. */
#pragma once

#include "daemon/settings.h"

struct setting {
    const char *name;
    const char *value_name; /* NULL for a switch */
    size_t offset;          /* in struct settings */
    struct value_type type;
    const char *help;
    const char *default_words; /* where the default is not a plain value */
    const char *heading;       /* of the group that this row begins */
    enum {
        REACH_ANYWHERE,
        REACH_NOT_FILE,
        REACH_FLAG_ONLY, /* a command more than a setting */
    } reach;
};

/* Ends with a row that has no name. */
extern const struct setting setting_table[];
enum { MAX_SETTINGS = 64 };

struct settings settings_defaults(void);

/* Unlike getopt_long this takes no abbreviations, which each new setting could break. */
const struct setting *setting_find(const char *name);

/* The setting that was probably meant, or NULL. Case and the choice of - or _ do not count. */
const struct setting *setting_nearest(const char *name, size_t most_edits);

/* INFERD_MODEL_NAME for model-name. */
struct text setting_variable(const struct setting *row);

static inline const void *setting_field(const struct setting *row, const struct settings *settings)
{
    return (const char *)settings + row->offset;
}
