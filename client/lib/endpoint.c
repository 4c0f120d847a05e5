#include "lib/endpoint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/tls.h"

enum { DEFAULT_CONNECT_TIMEOUT_MS = 10000 };

static bool set_token(struct endpoint *endpoint, const char *token, struct failure *failure)
{
    if (!token[0])
        return fail_argument(failure, "the token is empty");
    for (size_t i = 0; token[i]; i++)
        if (token[i] <= ' ' || token[i] > '~')
            return fail_argument(failure, "byte %zu of the token is a space or not printable ASCII",
                                 i + 1);
    if (asprintf(&endpoint->authorization, "Bearer %s", token) >= 0)
        return true;
    endpoint->authorization = NULL;
    return fail_memory(failure);
}

static bool set_tls(struct endpoint *endpoint, const struct inferd_connect_options *options,
                    struct failure *failure)
{
    const char *name = options->tls_server_name ? options->tls_server_name : endpoint->parsed.host;
    if (!name[0] || name[0] == '.') /* to OpenSSL those would match many names */
        return fail_argument(failure, "the TLS server name is empty or starts with a dot");
    endpoint->server_name = strdup(name);
    if (!endpoint->server_name)
        return fail_memory(failure);
    endpoint->tls = tls_context_new(options, failure);
    return endpoint->tls != NULL;
}

bool endpoint_init(struct endpoint *endpoint, const char *address,
                   const struct inferd_connect_options *options, struct failure *failure)
{
    *endpoint = (struct endpoint){.timeout_ms = options->timeout_ms ? options->timeout_ms
                                                                    : DEFAULT_CONNECT_TIMEOUT_MS};
    if (!address)
        return fail_argument(failure, "the address is NULL");
    endpoint->address = strdup(address);
    if (!endpoint->address)
        return fail_memory(failure);
    bool secure = options->tls || options->tls_ca || options->tls_cert || options->tls_key ||
                  options->tls_server_name;
    return address_parse(&endpoint->parsed, endpoint->address, failure) &&
           (!options->token || set_token(endpoint, options->token, failure)) &&
           (!secure || set_tls(endpoint, options, failure));
}

void endpoint_free(struct endpoint *endpoint)
{
    if (endpoint->authorization)
        explicit_bzero(endpoint->authorization, strlen(endpoint->authorization));
    free(endpoint->authorization);
    free(endpoint->server_name);
    tls_context_free(endpoint->tls);
    free(endpoint->address);
}

struct origin endpoint_origin(const struct endpoint *endpoint)
{
    return (struct origin){
        .scheme = endpoint->tls ? "https" : "http",
        .authority = endpoint->parsed.path ? endpoint->parsed.host : endpoint->address,
        .authorization = endpoint->authorization,
    };
}
