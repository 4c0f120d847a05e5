/* What clients send to the daemon. */
#include "fuzz/server_parsers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct parser parsers[] = {
        {'c', parse_connection},   {'g', parse_grpc_call},   {'r', parse_rest_call},
        {'m', parse_json_message}, {'t', parse_json_tensor}, {0},
    };
    return run_parser(parsers, data, size);
}
