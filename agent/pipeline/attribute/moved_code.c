#include "agent/pipeline/attribute/moved_code.h"

enum {
    HUGE_PAGE_4K = 512
};

const struct mapping *moved_code_origin(const struct mappings *pool, const struct mapping_search *search,
                                        uint64_t address)
{
    FOR_EACH_MAPPING (node, pool, search->found->next)
        if (node->module && mapping_overlaps(node, address, address + 1))
            return node->module->key.inode && !node->unproven ? node : NULL;
    return NULL;
}

/* A program is never unloaded, so nothing lands on it by chance; and
 * what replaces all of it, or whole huge pages of it, or follows a spare area of just that size, is its copy.
 */
static bool records_show_a_move(const struct mappings *pool, const struct mapping *anonymous,
                                const struct mapping *file)
{
    if (!file || !file->is_program || !mapping_contains(file, anonymous))
        return false;
    if (anonymous->size_4k == file->size_4k ||
        (anonymous->start >> 12 | anonymous->size_4k) % HUGE_PAGE_4K == 0)
        return true;
    const struct mapping *spare = &pool->nodes[anonymous->next];
    return !spare->module && spare->size_4k == anonymous->size_4k && spare->start != anonymous->start;
}

void moved_code_add(struct tasks *tasks, struct process *process, struct mapping_record copy,
                    struct module *module)
{
    uint64_t lead = copy.start % 4096;
    copy.start -= lead;
    copy.offset -= lead;
    copy.size = round_up(lead + copy.size, 4096);
    struct mapping node = mapping_of(&copy, module);
    node.moved = true;
    if (module)
        tasks_add_node(tasks, process, node);
}

void moved_code_judge(struct tasks *tasks, struct process *process, const struct mapping_search *search,
                      uint64_t address)
{
    const struct mapping *file = moved_code_origin(&tasks->mappings, search, address);
    search->found->examined = !records_show_a_move(&tasks->mappings, search->found, file);
    if (search->found->examined)
        return;
    const struct mapping_record copy = {.start = search->start,
                                        .size = search->end - search->start,
                                        .offset = mapping_file_offset(file, search->start),
                                        .inode = file->module->key.inode};
    moved_code_add(tasks, process, copy, module_share(file->module));
}
