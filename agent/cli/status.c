#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "agent/cli/commands.h"
#include "agent/cli/options.h"
#include "agent/run/status.h"
#include "common/log.h"

static const char usage[] = "Usage: perfmote status [--json] [--state-dir DIR | --config FILE]\n\n"
                            "Shows the health of the agent that is running with that state folder.";

int command_status(int argc, char **argv)
{
    struct settings settings;
    struct error error;
    bool json = false;
    int status;
    if (!options_read(&settings, JSON_EXTRA, &json, usage, argc, argv, &status))
        return status;
    int fd = state_dir_connect(settings.state_dir, &error);
    if (fd < 0) {
        log_error("%s", error.text);
        return EXIT_FAILURE;
    }
    char text[2 * STATUS_BYTES] = "";
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 5}, sizeof(struct timeval));
    recv(fd, text, sizeof(text) - 1, MSG_WAITALL);
    close(fd);
    char *rest = text;
    const char *json_line = strsep(&rest, "\n");
    if (!rest) {
        log_error("the agent in %s did not answer within 5 seconds; it may be stopped", settings.state_dir);
        return EXIT_FAILURE;
    }
    printf("%s%s", json ? json_line : rest, json ? "\n" : "");
    return EXIT_SUCCESS;
}
