#include "cli/server.h"

#include <math.h>
#include <string.h>

#include "cli/files.h"
#include "cli/problem.h"
#include "cli/suggest.h"

static void close_client(void *client)
{
    inferd_close(client);
}

/* What is typed wins over the environment, whichever of the two options it is. */
static bool read_token(const struct arguments *arguments, const char **token)
{
    *token = option_value(arguments, "--token");
    const char *path = option_value(arguments, "--token-file");
    bool path_inherited = option_is_inherited(arguments, "--token-file");
    if (*token && path && option_is_inherited(arguments, "--token") == path_inherited)
        return problem("there is both a token and a token file; give one");
    if (!path || (*token && path_inherited))
        return true;
    struct bytes content;
    char *text = NULL;
    if (!read_file(path, &content))
        return false;
    if (!text_of(content, &text))
        return problem_in("%s", path);
    text += strspn(text, WHITE_SPACE);
    size_t length = strcspn(text, WHITE_SPACE);
    if (length == 0 || text[length + strspn(text + length, WHITE_SPACE)])
        return problem("%s must hold one token and nothing else", path);
    text[length] = '\0';
    *token = text;
    return true;
}

static bool advise_tls(void)
{
    return advise("If the daemon uses TLS, add --tls or --tls-ca FILE.");
}

static bool refuse_connection(const struct server *server, enum inferd_status status,
                              bool inherited)
{
    const char *message = inferd_error_message(server->client);
    problem_set(format("%s%s", message, inherited ? " (the address is from INFERD_SERVER)" : ""));
    if (status == INFERD_UNAUTHENTICATED)
        return advise(
            "--tls-ca and --tls-name say whom to trust, and --tls-cert and --tls-key who you are.");
    if (strstr(message, "without TLS"))
        return advise_tls();
    if (strstr(message, "TLS") || strstr(message, "token"))
        return false;
    if (status != INFERD_UNAVAILABLE)
        return advise("An address looks like " DEFAULT_SERVER " or unix:/run/inferd.sock.");
    return advise("Is the daemon running? Start it with `inferd --listen %s`, or give its address "
                  "with --server.",
                  server->address);
}

bool server_connect(struct server *server, const struct arguments *arguments)
{
    const char *address = option_value(arguments, "--server");
    *server = (struct server){.address = address ? address : DEFAULT_SERVER};
    server->signature = option_value(arguments, "--signature");
    if (command_takes_model(arguments->command)) {
        server->model = arguments->operand;
        server->other_model = arguments->second_operand;
    }
    struct inferd_connect_options options = {
        .struct_size = sizeof options,
        .tls = option_value(arguments, "--tls") != NULL,
        .tls_ca = option_value(arguments, "--tls-ca"),
        .tls_cert = option_value(arguments, "--tls-cert"),
        .tls_key = option_value(arguments, "--tls-key"),
        .tls_server_name = option_value(arguments, "--tls-name"),
    };
    double seconds = 0;
    if (!option_seconds(arguments, "--timeout", false, &seconds) ||
        !read_token(arguments, &options.token))
        return false;
    options.timeout_ms = server->timeout_ms = (int64_t)ceil(seconds * 1000);

    enum inferd_status status = inferd_connect(server->address, &options, &server->client);
    pool_adopt(server->client, close_client);
    return status == INFERD_OK ||
           refuse_connection(server, status, option_is_inherited(arguments, "--server"));
}

const struct inferd_call_options *server_call_options(const struct server *server)
{
    struct inferd_call_options *options = pool_array(1, sizeof *options);
    *options = (struct inferd_call_options){sizeof *options, server->timeout_ms,
                                            .signature = server->signature};
    return options;
}

/* For the first of the command's models that is not served. */
static const char *suggest_model(const struct server *server)
{
    struct inferd_model_list *list = NULL;
    if (inferd_list(server->client, server_call_options(server), &list) != INFERD_OK)
        return "";
    pool_adopt(list, inferd_free);
    const char *typed[] = {server->model, server->other_model, NULL};
    for (const char **name = typed; *name; name++) {
        struct suggestion suggestion = {*name};
        for (size_t i = 0; i < list->count; i++)
            suggestion_offer(&suggestion, list->models[i]->name);
        if (!suggestion.is_exact)
            return suggestion_text(&suggestion);
    }
    return "";
}

bool server_check(const struct server *server, enum inferd_status status)
{
    return status == INFERD_OK ||
           server_refuse(server, status, inferd_error_message(server->client));
}

bool server_refuse(const struct server *server, enum inferd_status status, const char *message)
{
    problem_set(format("%s", message));
    switch (status) {
    case INFERD_INVALID_ARGUMENT:
        return strstr(message, "no default signature") && advise("Name it with --signature.");
    case INFERD_UNAUTHENTICATED:
        if (strstr(message, "TLS"))
            return advise_tls();
        return advise("Set INFERD_TOKEN to a token that the daemon knows, or use --token-file.");
    case INFERD_NOT_FOUND:
        problem_set(format("%s%s", problem_message(), suggest_model(server)));
        return advise("`inferctl list` shows the models, and `inferctl load FILE` adds one.");
    case INFERD_DEADLINE_EXCEEDED:
        return advise("Allow more time with --timeout.");
    case INFERD_UNAVAILABLE:
        return advise("The daemon is busy, has stopped or is stopping. Its log says why.");
    default:
        return false;
    }
}

const struct inferd_model *server_describe(const struct server *server, const char *name)
{
    struct inferd_model *model = NULL;
    if (!server_check(server,
                      inferd_describe(server->client, name, server_call_options(server), &model)))
        return NULL;
    return pool_adopt(model, inferd_free);
}
