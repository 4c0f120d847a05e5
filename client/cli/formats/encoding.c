#include "cli/formats/encoding.h"

#include <iconv.h>
#include <string.h>

#include "cli/problem.h"
#include "cli/text.h"

enum { MAX_GROWTH = 3 }; /* one byte may stand for a character that takes three */

bool recode(struct bytes content, const char *encoding, struct bytes *utf8)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return problem("the encoding \"%s\" is not one that `iconv --list` shows", encoding);
    char *start = pool_array(content.size + 1, MAX_GROWTH);
    char *in = (char *)content.data, *out = start;
    size_t left = content.size, room = content.size * MAX_GROWTH;
    bool ok = iconv(converter, &in, &left, &out, &room) != (size_t)-1 &&
              iconv(converter, NULL, NULL, &out, &room) != (size_t)-1;
    iconv_close(converter);
    *utf8 = (struct bytes){(uint8_t *)start, (size_t)(out - start)};
    size_t line = 1;
    for (const char *at = start; !ok && at < out; at++)
        line += *at == '\n';
    return ok || problem("line %zu is not %s text", line, encoding);
}

static bool is_utf16(struct bytes content)
{
    return starts_with(content, "\xFF\xFE") || starts_with(content, "\xFE\xFF");
}

bool is_text(struct bytes content)
{
    return is_utf16(content) || !memchr(content.data, '\0', content.size);
}

bool decode_text(struct bytes content, const char *encoding, const char *origin, char **text)
{
    static const char advice[] = "Save it as UTF-8, or name its encoding with --encoding.";
    if (!encoding && is_utf16(content)) {
        encoding = "UTF-16";
    } else if (!encoding) {
        bool is_marked = without_mark(content).size < content.size;
        bool is_legacy =
            !is_marked && !is_utf8((struct inferd_string){(char *)content.data, content.size});
        encoding = is_legacy ? "Windows-1252" : "UTF-8";
        if (is_legacy)
            note("%s is not UTF-8, so it is read as Windows-1252; --encoding names another",
                 origin);
    }
    struct bytes utf8;
    if (!recode(content, encoding, &utf8))
        return advise("%s", advice);
    if (memchr(utf8.data, '\0', utf8.size))
        return problem("it has NUL bytes, so it is not %s text", encoding) || advise("%s", advice);

    char *out = *text = (char *)without_mark(utf8).data;
    for (const char *in = out; *in; in++)
        if (in[0] != '\r' || in[1] != '\n')
            *out++ = (char)(*in == '\r' ? '\n' : *in);
    *out = '\0';
    return true;
}
