#include "collector/store/box_names.h"

#include <inttypes.h>

enum {
    ID_DIGITS = 12
};

struct host {
    uint32_t boxes; /* that are known by their hardware */
    bool is_chosen;
};

struct box {
    uint64_t host; /* a number in `hosts` */
    struct box_ids ids;
};

struct half {
    uint32_t pairs;
    struct box_ids pair; /* the last of them */
};

void box_names_free(struct box_names *names)
{
    dictionary_free(&names->hosts);
    dictionary_free(&names->known);
    dictionary_free(&names->halves);
    buffer_free(&names->text);
}

static void add_half(struct box_names *names, struct box half, struct box_ids pair)
{
    names->halves.value_size = sizeof(struct half);
    struct half *found = dictionary_entry(&names->halves, &half, sizeof(half), NULL);
    *found = (struct half){found->pairs + 1, pair};
}

static struct box box_of(struct box_names *names, const char *host, const char *hardware)
{
    names->hosts.value_size = sizeof(struct host);
    return (struct box){dictionary_add_text(&names->hosts, host), box_ids_parse(hardware)};
}

static struct host *host_of(const struct box_names *names, const struct box *box)
{
    return dictionary_value(&names->hosts, (uint32_t)box->host);
}

void box_names_add(struct box_names *names, const char *host, const char *hardware)
{
    struct box box = box_of(names, host, hardware);
    host_of(names, &box)->is_chosen |= strcmp(hardware, BOX_CHOSEN) == 0;
    if (box.ids.serial || box.ids.network)
        dictionary_add(&names->known, &box, sizeof(box), NULL);
    if (box.ids.serial && box.ids.network) {
        add_half(names, (struct box){box.host, {.serial = box.ids.serial}}, box.ids);
        add_half(names, (struct box){box.host, {.network = box.ids.network}}, box.ids);
    }
}

/* A boot may find only one id, as when a driver is loaded late. That is the same box if only one has the id.
 */
static struct box_ids completed(const struct box_names *names, const struct box *box)
{
    const struct half *half = dictionary_find(&names->halves, box, sizeof(*box));
    return half && half->pairs == 1 ? half->pair : box->ids;
}

void box_names_count(struct box_names *names)
{
    for (uint32_t i = 0; i < dictionary_count(&names->known); i++) {
        const struct box *box = dictionary_key(&names->known, i);
        struct box_ids ids = completed(names, box);
        host_of(names, box)->boxes += ids.serial == box->ids.serial && ids.network == box->ids.network;
    }
}

struct box_name box_names_find(struct box_names *names, const char *host, const char *hardware)
{
    const struct box box = box_of(names, host, hardware);
    if (!box.ids.serial && !box.ids.network)
        return (struct box_name){host, host, host};
    struct box_ids ids = completed(names, &box);
    names->text.size = 0;
    buffer_print(&names->text, "%s~%0*" PRIx64, host, ID_DIGITS,
                 (ids.serial ^ ids.network) >> (64 - 4 * ID_DIGITS));
    const char *full = buffer_text(&names->text);
    const struct host *others = host_of(names, &box);
    if (others->is_chosen)
        return (struct box_name){full, full, full};
    return (struct box_name){others->boxes > 1 ? full : host, full, host};
}

bool box_name_matches(struct box_name name, const char *wanted)
{
    return !wanted || strcmp(wanted, name.full) == 0 || strcmp(wanted, name.group) == 0;
}

size_t box_name_host_length(const char *name)
{
    const char *mark = strrchr(name, '~');
    bool has_id = mark && strlen(mark + 1) == ID_DIGITS && strspn(mark + 1, "0123456789abcdef") == ID_DIGITS;
    return has_id ? (size_t)(mark - name) : 0;
}
