/* What the public enums are called. */
#include <inferd/client.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

struct type_facts {
    const char *name;
    size_t size;
};

static struct type_facts facts_of(enum inferd_type type)
{
    static const struct type_facts types[] = {
        [INFERD_FP32] = {"fp32", 4},   [INFERD_FP16] = {"fp16", 2},
        [INFERD_BF16] = {"bf16", 2},   [INFERD_FP64] = {"fp64", 8},
        [INFERD_INT8] = {"int8", 1},   [INFERD_UINT8] = {"uint8", 1},
        [INFERD_INT16] = {"int16", 2}, [INFERD_UINT16] = {"uint16", 2},
        [INFERD_INT32] = {"int32", 4}, [INFERD_UINT32] = {"uint32", 4},
        [INFERD_INT64] = {"int64", 8}, [INFERD_UINT64] = {"uint64", 8},
        [INFERD_BOOL] = {"bool", 1},
    };
    if ((size_t)type < COUNT_OF(types) && types[type].name)
        return types[type];
    return (struct type_facts){"unknown", 0};
}

const char *inferd_type_name(enum inferd_type type)
{
    return facts_of(type).name;
}

size_t inferd_type_size(enum inferd_type type)
{
    return facts_of(type).size;
}

const char *inferd_status_name(enum inferd_status status)
{
    static const char *const names[] = {
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    };
    return names[(size_t)status < COUNT_OF(names) ? status : INFERD_UNKNOWN];
}

const char *inferd_backend_name(enum inferd_backend backend)
{
    static const char *const names[] = {"default", "tuned", "reference"};
    return (size_t)backend < COUNT_OF(names) ? names[backend] : "unknown";
}

const char *inferd_precision_name(enum inferd_precision precision)
{
    static const char *const names[] = {"default", "fp16-weights", "bf16-weights", "bf16",
                                        "fp16",    "int8",         "auto"};
    return (size_t)precision < COUNT_OF(names) ? names[precision] : "unknown";
}

const char *inferd_version(void)
{
    return INFERD_VERSION;
}
