#include "agent/linux/kernel_image.h"

#include <stdlib.h>
#include <sys/utsname.h>

#include "agent/linux/small_file.h"

#define ASSUMED_IMAGE_BYTES (64 * MIB)

/* ADDRESS TYPE NAME [MODULE] */
struct kallsyms_entry kallsyms_parse(char *line)
{
    struct kallsyms_entry entry = {.address = strtoull(line, &line, 16)};
#ifdef __arm__
    entry.address &= ~UINT64_C(1); /* a Thumb-2 kernel's functions have odd ones */
#endif
    char type = *lines_word(&line);
    entry.is_code = type && strchr("tTwW", type);
    entry.name = lines_word(&line);
    char *module = lines_word(&line);
    module[strcspn(module, "]")] = '\0';
    entry.module = module + (*module == '[');
    return entry;
}

bool kallsyms_has_bpf(void)
{
    return file_number("/proc/sys/net/core/bpf_jit_kallsyms", 1) &&
           !file_number("/proc/sys/net/core/bpf_jit_harden", 0);
}

/* The image's size in physical memory, which is also its size in the kernel's address space. */
static uint64_t image_bytes(void)
{
    uint64_t start = 0;
    uint64_t end = 0;
    struct lines lines;
    lines_open(&lines, "/proc/iomem");
    for (char *line; (line = lines_next(&lines));) {
        if (!strstr(line, ": Kernel "))
            continue;
        uint64_t first = strtoull(line, &line, 16);
        start = start ? start : first;
        end = strtoull(line + 1, NULL, 16);
    }
    lines_close(&lines);
    return end > start && end - start < 1024 * MIB ? end - start : ASSUMED_IMAGE_BYTES;
}

struct kernel_range kernel_image_range(void)
{
    struct kernel_range range = {.name = "[kernel]"};
    struct lines lines;
    lines_open(&lines, "/proc/kallsyms");
    for (char *line; (line = lines_next(&lines));) {
        struct kallsyms_entry entry = kallsyms_parse(line);
        if (strcmp(entry.name, "_stext") == 0) {
            range.start = entry.address;
            range.size = entry.address ? image_bytes() : 0;
            break;
        }
    }
    lines_close(&lines);
    return range;
}

void kernel_image_id(struct build_id *id)
{
    char notes[2048];
    ssize_t size = file_read(notes, sizeof(notes), "/sys/kernel/notes");
    if (size > 0 && build_id_from_notes(id, (uint8_t *)notes, (size_t)size, 4))
        return;
    /* The version string holds the time of the build. */
    struct utsname names;
    uname(&names);
    *id = (struct build_id){0};
    build_id_derive(id, names.release, strlen(names.release));
    build_id_derive(id, names.version, strlen(names.version));
    build_id_derive(id, names.machine, strlen(names.machine));
}

/* NAME SIZE USERS DEPENDENTS STATE ADDRESS */
void kernel_modules_list(kernel_range_visitor *visit, void *context)
{
    struct lines lines;
    lines_open(&lines, "/proc/modules");
    for (char *line; (line = lines_next(&lines));) {
        struct kernel_range range = {.name = lines_word(&line)};
        range.size = strtoull(line, &line, 10);
        for (int i = 0; i < 3; i++)
            lines_word(&line);
        range.start = strtoull(line, NULL, 16);
        if (range.start)
            visit(context, &range);
    }
    lines_close(&lines);
}

static uint64_t section_offset(const struct kernel_range *module, const char *section)
{
    char text[32];
    file_read(text, sizeof(text), "/sys/module/%s/sections/%s", module->name, section);
    uint64_t offset = strtoull(text, NULL, 16) - module->start;
    return offset < module->size ? offset : 0;
}

uint64_t kernel_module_late_code(const struct kernel_range *module)
{
    /* A kernel that cannot unload modules counts no references, and has freed .exit.text. */
    char text[16];
    bool keeps_exit = file_read(text, sizeof(text), "/sys/module/%s/refcnt", module->name) > 0;
    uint64_t exit = keeps_exit ? section_offset(module, ".exit.text") : 0;
    uint64_t stubs = section_offset(module, ".plt");
    return GREATER(exit, stubs);
}

void kernel_module_id(struct build_id *id, const struct kernel_range *module)
{
    char text[128];
    ssize_t size = file_read(text, sizeof(text), "/sys/module/%s/notes/.note.gnu.build-id", module->name);
    if (size > 0 && build_id_from_notes(id, (uint8_t *)text, (size_t)size, 4))
        return;
    struct build_id kernel;
    kernel_image_id(&kernel);
    *id = (struct build_id){0};
    build_id_derive(id, kernel.bytes, kernel.size);
    build_id_derive(id, module->name, strlen(module->name));
    build_id_derive(id, &module->size, sizeof(module->size));
    file_read(text, sizeof(text), "/sys/module/%s/srcversion", module->name);
    build_id_derive(id, text, strlen(text));
}
