/* Writes each file that is named: inferctl.1, inferctl-COMMAND.1, or inferctl for bash. */
#include <string.h>

#include "cli/files.h"
#include "cli/manual/manual.h"
#include "cli/problem.h"
#include "cli/program.h"

static bool generate(const char *path)
{
    const char *name = basename(path);
    if (strcmp(name, "inferctl") == 0)
        return write_file(path, write_completion, NULL);
    if (strcmp(name, "inferctl.1") == 0)
        return write_file(path, write_man_page, NULL);
    for (const struct command *const *command = inferctl.commands; *command; command++)
        if (strcmp(name, format("inferctl-%s.1", (*command)->name)) == 0)
            return write_file(path, write_man_page, *command);
    return problem("there is no page %s", name);
}

int main(int argc, char **argv)
{
    bool ok = true;
    for (int i = 1; ok && i < argc; i++)
        ok = generate(argv[i]);
    if (!ok)
        problem_print();
    pool_release();
    return ok ? 0 : EXIT_PROBLEM;
}
