/* What libinferd and the tiny client share. */
#ifndef INFERD_TYPES_H
#define INFERD_TYPES_H

/* gRPC's status codes. */
enum inferd_status {
    INFERD_OK = 0,
    INFERD_CANCELLED = 1,
    INFERD_UNKNOWN = 2,
    INFERD_INVALID_ARGUMENT = 3, /* a malformed model, or a tensor that does not fit it */
    INFERD_DEADLINE_EXCEEDED = 4,
    INFERD_NOT_FOUND = 5, /* no such model, version or file */
    INFERD_ALREADY_EXISTS = 6,
    INFERD_PERMISSION_DENIED = 7,  /* the token does not allow this call */
    INFERD_RESOURCE_EXHAUSTED = 8, /* past a limit, or out of memory */
    INFERD_FAILED_PRECONDITION = 9,
    INFERD_ABORTED = 10,
    INFERD_OUT_OF_RANGE = 11,  /* an output does not fit your buffer */
    INFERD_UNIMPLEMENTED = 12, /* the model needs something that the daemon lacks */
    INFERD_INTERNAL = 13,      /* also a malformed reply */
    INFERD_UNAVAILABLE = 14,   /* no connection, or the daemon is busy or stopping */
    INFERD_DATA_LOSS = 15,
    INFERD_UNAUTHENTICATED = 16 /* a token or a certificate is missing or wrong */
};

/* The numbers are those of ONNX. */
enum inferd_type {
    INFERD_TYPE_UNSPECIFIED = 0,
    INFERD_FP32 = 1,
    INFERD_UINT8 = 2,
    INFERD_INT8 = 3,
    INFERD_UINT16 = 4,
    INFERD_INT16 = 5,
    INFERD_INT32 = 6,
    INFERD_INT64 = 7,
    INFERD_BYTES = 8, /* strings of any bytes, each after its length as a little-endian uint32 */
    INFERD_BOOL = 9,  /* one byte, 0 or 1 */
    INFERD_FP16 = 10,
    INFERD_FP64 = 11,
    INFERD_UINT32 = 12,
    INFERD_UINT64 = 13,
    INFERD_BF16 = 16,

    /* Compact types. Those of under 8 bits are packed, with the first element in the lowest bits of
     * the first byte. */
    INFERD_FP8_E4M3FN = 17,
    INFERD_FP8_E4M3FNUZ = 18,
    INFERD_FP8_E5M2 = 19,
    INFERD_FP8_E5M2FNUZ = 20,
    INFERD_UINT4 = 21,
    INFERD_INT4 = 22,
    INFERD_FP4_E2M1 = 23,
    INFERD_FP8_E8M0 = 24,
    INFERD_UINT2 = 25,
    INFERD_INT2 = 26,
    INFERD_FP6_E2M3 = 27,
    INFERD_FP6_E3M2 = 28,

    /* Containers of tensors, which only the views of a graph show. These numbers are not ONNX's. */
    INFERD_SEQUENCE = 30,
    INFERD_OPTIONAL = 31
};

#endif
