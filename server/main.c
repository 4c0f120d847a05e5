#include <stdlib.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "daemon/help.h"

enum { EXIT_USAGE = 2 };

static int run(const struct settings *settings)
{
    if (settings->show_help) {
        help_print(stdout);
        return EXIT_SUCCESS;
    }
    if (settings->show_version) {
        puts("inferd " INFERD_VERSION);
        return EXIT_SUCCESS;
    }
    settings_warn_of_misspelt_variables(environ);
    if (settings->show_settings) {
        help_print_settings(stdout, settings);
        return EXIT_SUCCESS;
    }
    struct error err;
    if (daemon_run(settings, &err))
        return EXIT_SUCCESS;
    log_error("%s", err.message);
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct settings settings;
    struct error err;
    bool understood = settings_read(&settings, argv + (argc > 0), environ, &err);
    log_configure(settings.log_level, settings.log_format);
    if (!understood)
        log_error("%s (see inferd --help)", err.message);
    int status = understood ? run(&settings) : EXIT_USAGE;
    settings_free(&settings);
    log_flush();
    return status;
}
