/* What the public enums are called. */
#include <inferd/client.h>
#include <limits.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

struct type_facts {
    const char *name;
    size_t bits;
};

static struct type_facts facts_of(enum inferd_type type)
{
    static const struct type_facts types[] = {
        [INFERD_FP32] = {"fp32", 32},
        [INFERD_FP16] = {"fp16", 16},
        [INFERD_BF16] = {"bf16", 16},
        [INFERD_FP64] = {"fp64", 64},
        [INFERD_INT8] = {"int8", 8},
        [INFERD_UINT8] = {"uint8", 8},
        [INFERD_INT16] = {"int16", 16},
        [INFERD_UINT16] = {"uint16", 16},
        [INFERD_INT32] = {"int32", 32},
        [INFERD_UINT32] = {"uint32", 32},
        [INFERD_INT64] = {"int64", 64},
        [INFERD_UINT64] = {"uint64", 64},
        [INFERD_BOOL] = {"bool", 8},
        [INFERD_BYTES] = {"bytes", 0},
        [INFERD_FP8_E4M3FN] = {"fp8_e4m3fn", 8},
        [INFERD_FP8_E4M3FNUZ] = {"fp8_e4m3fnuz", 8},
        [INFERD_FP8_E5M2] = {"fp8_e5m2", 8},
        [INFERD_FP8_E5M2FNUZ] = {"fp8_e5m2fnuz", 8},
        [INFERD_FP8_E8M0] = {"fp8_e8m0", 8},
        [INFERD_FP6_E2M3] = {"fp6_e2m3", 6},
        [INFERD_FP6_E3M2] = {"fp6_e3m2", 6},
        [INFERD_FP4_E2M1] = {"fp4_e2m1", 4},
        [INFERD_INT4] = {"int4", 4},
        [INFERD_UINT4] = {"uint4", 4},
        [INFERD_INT2] = {"int2", 2},
        [INFERD_UINT2] = {"uint2", 2},
        [INFERD_SEQUENCE] = {"sequence", 0},
        [INFERD_OPTIONAL] = {"optional", 0},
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
    return facts_of(type).bits / CHAR_BIT;
}

size_t inferd_type_bits(enum inferd_type type)
{
    return facts_of(type).bits;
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
