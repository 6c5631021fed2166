/* A file that a process has mapped, and what is known of it. */
#pragma once

#include "agent/files/mapped_file.h"
#include "common/elf/build_id.h"
#include "common/hash.h"
#include "common/lru.h"

/* A module, as the wire's Module describes it. */
struct code {
    const char *name;
    uint8_t kind;  /* a WIRE_MODULE */
    uint8_t offer; /* a WIRE_SOURCE */
    struct build_id id;
    uint32_t code_offsets[WIRE_CODE_OFFSETS_MAX]; /* each plus 1, or 0 */
};

enum module_state {
    MODULE_UNREAD,
    MODULE_PENDING, /* unread, and its file system has not answered */
    MODULE_READ,
};

struct module {
    struct lru_entry entry;
    struct code code;
    struct file_key key; /* without an inode it is the vDSO; and with a device, a 32-bit process's */
    struct file_version version;
    struct file_user user;
    uint32_t generation;
    uint32_t references;
    uint32_t round;  /* in which the file was last looked at */
    uint16_t sample; /* the last that had a frame in it */
    uint8_t state;
    bool remapped; /* since its last sample, so the file may have been overwritten in between */
};

/* Tells one content from another. A damaged copy has the build id of the whole one, so the file counts too.
 */
static inline uint64_t module_content_key(const struct module *module)
{
    uint64_t id;
    memcpy(&id, module->code.id.bytes, sizeof(id));
    return hash_word(module->entry.key ^ id, module->key.inode ? (uint64_t)module->version.modified_ns : 0);
}
