#include <string.h>

#include "cli/manual/manual.h"
#include "cli/pool.h"
#include "cli/program.h"

/* It follows _inferctl_table, which sets `operands`, and `takes` for each option, to the kinds of
 * words that they take. Bash parts words at = and :, so those are joined up again first. */
static const char script[] =
    "_inferctl() {\n"
    "    local -A takes=()\n"
    "    local words=() operands=() globals=() command= option= word i kind\n"
    "    for ((i = 1; i <= COMP_CWORD; i++)); do\n"
    "        word=${COMP_WORDS[i]}\n"
    "        if ((i > 1)) && [[ $word == [=:] || ${COMP_WORDS[i - 1]} == [=:] ]]; then\n"
    "            words[-1]+=$word\n"
    "        else\n"
    "            words+=(\"$word\")\n"
    "        fi\n"
    "    done\n"
    "    _inferctl_table ''\n"
    "    local typed=${words[-1]} current=${COMP_WORDS[COMP_CWORD]#[=:]}\n"
    "    for word in \"${words[@]:0:${#words[@]}-1}\"; do\n"
    "        [[ ${option:-$word} == --@(server|tls|token)* ]] && globals+=(\"$word\")\n"
    "        if [[ $option ]]; then\n"
    "            option=\n"
    "        elif [[ $word == -* ]]; then\n"
    "            [[ ${takes[$word]-} ]] && option=$word\n"
    "        elif [[ $command ]]; then\n"
    "            operands=(\"${operands[@]:1}\")\n"
    "        elif [[ $word != help ]]; then\n"
    "            command=$word\n"
    "            _inferctl_table \"$command\"\n"
    "        fi\n"
    "    done\n"
    "    [[ ! $option && $typed == --*=* ]] && option=${typed%%=*}\n"
    "    if [[ $option ]]; then\n"
    "        kind=${takes[$option]-}\n"
    "    elif [[ $typed == -* ]]; then\n"
    "        kind=${!takes[*]}\n"
    "    else\n"
    "        kind=${operands[0]-}\n"
    "    fi\n"
    "    COMPREPLY=()\n"
    "    case $kind in\n"
    "    FILE | DIR)\n"
    "        compopt -o filenames 2>/dev/null\n"
    "        [[ $kind == DIR ]] && kind=directory || kind=file\n"
    "        mapfile -t COMPREPLY < <(compgen -A $kind -- \"$current\") ;;\n"
    "    MODEL)\n"
    "        while read -r word i _; do\n"
    "            [[ $i == +([0-9]) && $word == \"$current\"* && $word != *[!A-Za-z0-9._-]* ]] &&\n"
    "                COMPREPLY+=(\"$word\")\n"
    "        done < <(\"${COMP_WORDS[0]}\" \"${globals[@]}\" --timeout 1 list 2>/dev/null) ;;\n"
    "    OTHER) ;;\n"
    "    *) mapfile -t COMPREPLY < <(compgen -W \"$kind\" -- \"$current\") ;;\n"
    "    esac\n"
    "}\n"
    "complete -F _inferctl inferctl\n";

/* FILE, DIR, OTHER, the words to choose from, or "" for a switch. */
static const char *kind_of(const struct option_spec *option)
{
    if (!option->value)
        return "";
    if (option->choices)
        return option->choices;
    if (strstr(option->value, "FILE"))
        return "FILE";
    return strcmp(option->value, "DIR") == 0 ? "DIR" : "OTHER";
}

static void write_case(FILE *stream, const char *name, const char *operands,
                       const struct option_spec *option)
{
    fprintf(stream, "    '%s')\n        operands=(%s)\n", name, operands);
    for (; option && option->name; option++)
        fprintf(stream, "        takes[%s]='%s'\n", option->name, kind_of(option));
    fputs("        ;;\n", stream);
}

static const char *operands_of(const struct command *command)
{
    if (command_takes_model(command))
        return command->second_operand ? "MODEL MODEL" : "MODEL";
    return command->operand ? "FILE" : "";
}

void write_completion(FILE *stream, const void *unused)
{
    (void)unused;
    fputs("# Bash completion for inferctl.\n_inferctl_table() {\n    case $1 in\n", stream);
    const char *names = "help";
    for (const struct command *const *command = inferctl.commands; *command; command++) {
        write_case(stream, (*command)->name, operands_of(*command), (*command)->options);
        names = format("%s %s", names, (*command)->name);
    }
    write_case(stream, "", format("'%s'", names), inferctl.options);
    fprintf(stream, "    *) operands=() ;;\n    esac\n}\n%s", script);
}
