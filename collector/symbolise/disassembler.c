#include "collector/symbolise/disassembler.h"

#include <fnmatch.h>
#include <pthread.h>
#include <string.h>

/* capstone 4 sets up its tables on first use, without a lock. */
static pthread_mutex_t capstone_lock = PTHREAD_MUTEX_INITIALIZER;

void disassembler_open(struct disassembler *disassembler, const char *arch)
{
    static const struct kind {
        const char *pattern;
        cs_arch arch;
        cs_mode mode;
        uint8_t least_bytes;
    } kinds[] = {
        {"x86_64", CS_ARCH_X86, CS_MODE_64, 1},     {"i[3-6]86", CS_ARCH_X86, CS_MODE_32, 1},
        {"aarch64", CS_ARCH_ARM64, CS_MODE_ARM, 4}, {"armv8l", CS_ARCH_ARM64, CS_MODE_ARM, 4},
        {"arm*", CS_ARCH_ARM, CS_MODE_ARM, 4},      {"thumb", CS_ARCH_ARM, CS_MODE_THUMB, 2},
    };
    const struct kind *kind = kinds;
    while (kind < kinds + COUNT_OF(kinds) && fnmatch(kind->pattern, arch, 0) != 0)
        kind++;
    bool is_known = kind < kinds + COUNT_OF(kinds);
    *disassembler = (struct disassembler){.least_bytes = is_known ? kind->least_bytes : 4};
    pthread_mutex_lock(&capstone_lock);
    if (is_known && cs_open(kind->arch, kind->mode, &disassembler->handle) == CS_ERR_OK)
        disassembler->instruction = cs_malloc(disassembler->handle);
    pthread_mutex_unlock(&capstone_lock);
}

void disassembler_close(struct disassembler *disassembler)
{
    if (disassembler->instruction)
        cs_free(disassembler->instruction, 1);
    if (disassembler->handle)
        cs_close(&disassembler->handle);
}

size_t disassembler_append(struct disassembler *disassembler, struct buffer *out, const uint8_t *code,
                           size_t size, uint64_t address)
{
    cs_insn *instruction = disassembler->instruction;
    pthread_mutex_lock(&capstone_lock);
    bool decoded = instruction && cs_disasm_iter(disassembler->handle, &(const uint8_t *){code},
                                                 &(size_t){size}, &address, instruction);
    pthread_mutex_unlock(&capstone_lock);
    if (decoded) {
        buffer_print(out, "%s%s%s", instruction->mnemonic, *instruction->op_str ? " " : "",
                     instruction->op_str);
        return instruction->size;
    }
    size = LESSER(size, disassembler->least_bytes);
    buffer_print(out, ".byte");
    for (size_t i = 0; i < size; i++)
        buffer_print(out, " 0x%02x", code[i]);
    return size;
}
