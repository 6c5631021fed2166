/* Ids are stored and become names, so what goes into them must never change. */
#include "agent/linux/identity.h"

#include <dirent.h>
#include <limits.h>
#include <mbedtls/sha256.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/linux/small_file.h"
#include "common/text.h"

#define NET "/sys/class/net/"

enum {
    VALUE_BYTES = 128,
    CARDS_MAX = 4,
    /* Of `addr_assign_type`. The others are random, or another interface's. */
    ADDRESS_PERMANENT = 0,
    ADDRESS_SET = 3,
    LOCALLY_ADMINISTERED = 2, /* a bit of the first byte */
};

/* The best to go by comes first. */
enum interface_kind {
    INTERFACE_WIRED,
    INTERFACE_PLUGGED, /* wireless or on USB, whose drivers come late or not at all */
    INTERFACE_VIRTUAL,
    INTERFACE_USELESS,
};

/* Firmware fills an unset field with zeros or with words. */
static uint64_t add_value(uint64_t id, char *text)
{
    uint8_t input[sizeof(id) + VALUE_BYTES];
    uint64_t digest[4];
    const char *value = text_trim(text);
    size_t size = strnlen(value, VALUE_BYTES);
    if (!strpbrk(value, "123456789"))
        return id;
    memcpy(input, &id, sizeof(id));
    memcpy(input + sizeof(id), value, size);
    mbedtls_sha256(input, sizeof(id) + size, (uint8_t *)digest, 0);
    return digest[0] | 1;
}

static uint64_t add_processor(uint64_t id)
{
    struct lines lines;
    lines_open(&lines, "/proc/cpuinfo");
    for (char *line; (line = lines_next(&lines));)
        if (text_after(line, "Serial") && strchr(line, ':'))
            id = add_value(id, strchr(line, ':') + 1);
    lines_close(&lines);
    return id;
}

static uint64_t read_serials(void)
{
    static const char *const paths[] = {
        "/sys/class/dmi/id/product_uuid",
        "/sys/class/dmi/id/board_serial",
        "/sys/firmware/devicetree/base/serial-number",
        "/sys/devices/soc0/serial_number",
    };
    char text[VALUE_BYTES];
    uint64_t id = 0;
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (file_read(text, sizeof(text), "%s", paths[i]) > 0)
            id = add_value(id, text);
    id = add_processor(id);
    /* An eMMC is soldered on, and an SD card is not. */
    for (int card = 0; card < CARDS_MAX; card++)
        if (file_read(text, sizeof(text), "/sys/block/mmcblk%d/device/type", card) > 0 &&
            text_after(text, "MMC") &&
            file_read(text, sizeof(text), "/sys/block/mmcblk%d/device/cid", card) > 0)
            return add_value(id, text);
    return id;
}

static long interface_number(const char *name, const char *file)
{
    char text[VALUE_BYTES];
    return file_read(text, sizeof(text), NET "%s/%s", name, file) > 0 ? strtol(text, NULL, 10) : -1;
}

static bool interface_has(const char *name, const char *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), NET "%s/%s", name, file);
    return access(path, F_OK) == 0;
}

static enum interface_kind kind_of(const char *name)
{
    char path[PATH_MAX];
    char place[PATH_MAX] = {0};
    if (interface_number(name, "type") != ARPHRD_ETHER || interface_has(name, "bridge"))
        return INTERFACE_USELESS;
    if (!interface_has(name, "device"))
        return INTERFACE_VIRTUAL;
    snprintf(path, sizeof(path), NET "%s", name);
    bool is_usb = readlink(path, place, sizeof(place) - 1) > 0 && strstr(place, "/usb");
    return is_usb || interface_has(name, "phy80211") ? INTERFACE_PLUGGED : INTERFACE_WIRED;
}

/* The lowest address of the best kind, since names and their order may change at each boot. A boot loader
 * that finds no address makes up a local one, so those are a last resort. */
static uint64_t read_network(bool takes_local)
{
    char best[VALUE_BYTES] = "";
    char address[VALUE_BYTES];
    enum interface_kind best_kind = INTERFACE_USELESS;
    enum interface_kind worst_wanted = INTERFACE_VIRTUAL;
    DIR *folder = opendir(NET);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        enum interface_kind kind = kind_of(entry->d_name);
        long origin = interface_number(entry->d_name, "addr_assign_type");
        worst_wanted = kind < INTERFACE_VIRTUAL ? INTERFACE_PLUGGED : worst_wanted;
        if (kind > best_kind || (origin != ADDRESS_PERMANENT && origin != ADDRESS_SET) ||
            file_read(address, sizeof(address), NET "%s/address", entry->d_name) <= 0 ||
            !strpbrk(address, "123456789") ||
            (!takes_local && strtol(address, NULL, 16) & LOCALLY_ADMINISTERED) ||
            (kind == best_kind && strcmp(address, best) >= 0))
            continue;
        best_kind = kind;
        text_copy(best, sizeof(best), address);
    }
    if (folder)
        closedir(folder);
    return best_kind <= worst_wanted ? add_value(0, best) : 0;
}

struct box_identity identity_read(void)
{
    uint64_t serial = read_serials();
    return (struct box_identity){serial, read_network(!serial)};
}
