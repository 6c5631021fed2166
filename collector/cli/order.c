#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/base/json_fields.h"
#include "collector/cli/commands.h"
#include "collector/cli/remote.h"
#include "collector/orders/order_request.h"
#include "common/log.h"

static const char usage[] =
    "Usage: perfmote-collector order --url URL (--device NAME | --label KEY=VALUE) --for TIME [FLAGS]\n\n"
    "Asks boxes whose agents have --allow-orders for a closer look.";

static void tell(struct buffer *answer, bool as_json)
{
    json_t *fields = json_loads(buffer_text(answer), 0, NULL);
    long long boxes = field_number(fields, "devices");
    if (as_json)
        fputs(buffer_text(answer), stdout);
    else
        printf("The order waits for the next batch of %lld %s. `query orders` shows how far it has got.\n",
               boxes, boxes == 1 ? "box" : "boxes");
    json_decref(fields);
}

int command_order(int argc, char **argv)
{
    static const struct flag own_flags[] = {
        {"json", NULL, "Print the order as JSON", flag_set_switch, 0, false}, {0}};
    struct remote remote = {.posts = true};
    struct order_request request = {0};
    struct buffer parameters = {0};
    struct buffer answer = {0};
    bool as_json = false;
    struct flag_set sets[] = {
        {.flags = remote_flags, .target = &remote},
        {.flags = order_flags, .target = &request, .observe = remote_note_parameter, .observer = &parameters},
        {.flags = own_flags, .target = &as_json},
    };
    struct error error;
    int status;
    if (flags_parse(&(struct command_line){.usage = usage, .sets = sets, .set_count = COUNT_OF(sets)}, argc,
                    argv, &status)) {
        int result = remote.url ? order_request_check(&request, &error)
                                : error_set(&error, EINVAL,
                                            "an order goes through a running collector; give its --url");
        if (result == 0)
            result = remote_query(&remote, "order", buffer_text(&parameters), &answer, &error);
        status = command_status(result);
        if (result < 0)
            log_error("%s", error.text);
        else
            tell(&answer, as_json);
    }
    json_decref(request.labels);
    buffer_free(&parameters);
    buffer_free(&answer);
    return status;
}
