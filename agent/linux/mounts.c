#include "agent/linux/mounts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/text.h"

/* mountinfo writes a space, a tab, a newline and a backslash in octal, and in an option also a comma. */
static char *unescape(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        bool octal = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out++ = (char)(octal ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        in += octal ? 3 : 0;
    }
    *out = '\0';
    return text;
}

/* ID PARENT MAJOR:MINOR BASE POINT OPTIONS... - TYPE SOURCE OPTIONS */
static bool parse_mount(char *line, struct mount *mount)
{
    char *rest = strstr(line, " - ");
    if (!rest)
        return false;
    *rest = '\0';
    rest += strlen(" - ");
    mount->type = lines_word(&rest);
    lines_word(&rest);
    mount->options = rest;

    lines_word(&line);
    lines_word(&line);
    char *colon;
    unsigned long major = strtoul(lines_word(&line), &colon, 10);
    if (*colon != ':')
        return false;
    mount->device = makedev(major, strtoul(colon + 1, NULL, 10));
    mount->base = unescape(lines_word(&line));
    mount->point = unescape(lines_word(&line));
    return true;
}

void mounts_open(struct lines *lines)
{
    lines_open(lines, "/proc/self/mountinfo");
}

bool mounts_next(struct lines *lines, struct mount *mount)
{
    for (char *line; (line = lines_next(lines));)
        if (parse_mount(line, mount))
            return true;
    return false;
}

const char *mount_take_option(struct mount *mount, const char *name)
{
    for (char *option; (option = strsep(&mount->options, ","));)
        if (text_after(option, name))
            return unescape(option + strlen(name));
    return NULL;
}
