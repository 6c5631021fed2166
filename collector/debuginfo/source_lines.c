/* libdw's own searches need .debug_aranges, which clang does not write, and walk a whole unit for each
 * address. So units, and the functions of a unit, are indexed here. */
#include "collector/debuginfo/source_lines.h"

#include <dwarf.h>
#include <stdlib.h>

#include "collector/debuginfo/sections.h"

enum {
    NESTING_MAX = 200
};

struct range {
    uint64_t start;
    uint64_t end;
    Dwarf_Die die;
};

struct unit_functions {
    struct buffer ranges;
    bool is_split;
    uint64_t missing_unit;
};

/* Linkers move the ranges of code that they have discarded to 0 or 1. */
static void add_ranges(struct buffer *ranges, Dwarf_Die *die)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start > 1 && start < end)
            *BUFFER_PUSH(ranges, struct range) = (struct range){start, end, *die};
}

/* Of ranges that start together, the first in the file sorts last, and so is the one that is found. */
static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;
    return a->start != b->start ? ORDER(a->start, b->start)
                                : ORDER((uintptr_t)b->die.addr, (uintptr_t)a->die.addr);
}

static void sort_ranges(struct buffer *ranges)
{
    if (ranges->size)
        qsort(ranges->bytes, BUFFER_COUNT(ranges, struct range), sizeof(struct range), compare_ranges);
}

static void end_by(struct source_place *place, uint64_t address, uint64_t boundary)
{
    if (boundary > address)
        place->same_until = LESSER(place->same_until, boundary);
}

static struct range *range_at(const struct buffer *ranges, uint64_t address, struct source_place *place)
{
    struct range *all = BUFFER_ITEMS(ranges, struct range);
    size_t count = BUFFER_COUNT(ranges, struct range);
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (all[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < count)
        end_by(place, address, all[low].start);
    if (!low || address >= all[low - 1].end)
        return NULL;
    end_by(place, address, all[low - 1].end);
    return &all[low - 1];
}

void source_lines_init(struct source_lines *lines, Dwarf *dwarf)
{
    *lines = (struct source_lines){.functions.value_size = sizeof(struct unit_functions)};
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        if (die.addr)
            add_ranges(&lines->units, &die);
    sort_ranges(&lines->units);
}

void source_lines_free(struct source_lines *lines)
{
    for (uint32_t i = 0; i < dictionary_count(&lines->functions); i++)
        buffer_free(&((struct unit_functions *)dictionary_value(&lines->functions, i))->ranges);
    dictionary_free(&lines->functions);
    buffer_free(&lines->units);
    split_units_free(&lines->split);
}

static void add_functions(struct buffer *ranges, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;
    for (int end = depth > NESTING_MAX || dwarf_child(parent, &die); !end;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges(ranges, &die);
        if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type)
            add_functions(ranges, &die, depth + 1);
    }
}

/* With -gsplit-dwarf the unit is a skeleton, and the functions are in a .dwo file or in a package. */
static const struct unit_functions *functions_of(struct source_lines *lines, Dwarf_Die *unit,
                                                 struct package package)
{
    bool added;
    const uint64_t key[] = {(uintptr_t)unit->addr, package.stamp};
    struct unit_functions *functions = dictionary_entry(&lines->functions, key, sizeof(key), &added);
    if (!added)
        return functions;
    uint8_t type = 0;
    uint64_t id = 0;
    Dwarf_Die split = {0};
    dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, &id, NULL, NULL);
    if (type == DW_UT_skeleton) {
        functions->is_split = split.addr || split_units_load(&lines->split, unit, package, &split);
        functions->missing_unit = functions->is_split ? 0 : id;
    }
    add_functions(&functions->ranges, functions->is_split ? &split : unit, 0);
    sort_ranges(&functions->ranges);
    return functions;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    const char *text = dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
    return text ? text : "";
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name, Dwarf_Word otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : otherwise;
}

static const char *name_of(Dwarf_Die *function)
{
    const char *name = text_of(function, DW_AT_linkage_name);
    name = *name ? name : text_of(function, DW_AT_MIPS_linkage_name);
    return *name ? name : text_of(function, DW_AT_name);
}

static bool covers(Dwarf_Die *die, uint64_t address, struct source_place *place)
{
    bool found = false;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        found |= start <= address && address < end;
        end_by(place, address, start);
        end_by(place, address, end);
    }
    return found;
}

/* Blocks are entered whatever their ranges: some have none, and compilers leave inlined code out
 * of others. */
static bool find_inlined(Dwarf_Die *scope, uint64_t address, struct source_place *place, Dwarf_Die *found,
                         int depth)
{
    Dwarf_Die die;
    for (int end = depth > NESTING_MAX || dwarf_child(scope, &die); !end; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_inlined_subroutine && covers(&die, address, place)) {
            *found = die;
            return true;
        }
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
            find_inlined(&die, address, place, found, depth + 1))
            return true;
    }
    return false;
}

/* A split unit's files are those of its skeleton. */
static void set_call_site(struct source_frame *caller, Dwarf_Die *inlined, const Dwarf_Die *skeleton)
{
    if (skeleton)
        caller->unit = *skeleton;
    else
        dwarf_diecu(inlined, &caller->unit, NULL, NULL);
    caller->file_number = number_of(inlined, DW_AT_call_file, SIZE_MAX);
    Dwarf_Files *files;
    const char *file = NULL;
    if (caller->unit.addr && dwarf_getsrcfiles(&caller->unit, &files, NULL) == 0)
        file = dwarf_filesrc(files, caller->file_number, NULL, NULL);
    caller->file = file ? file : "";
    caller->line = (uint32_t)number_of(inlined, DW_AT_call_line, 0);
}

static uint64_t address_of_row(Dwarf_Lines *rows, size_t row)
{
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(rows, row), &address);
    return address;
}

static void set_line(struct source_frame *frame, Dwarf_Die *unit, uint64_t address,
                     struct source_place *place)
{
    Dwarf_Lines *rows;
    size_t count;
    if (dwarf_getsrclines(unit, &rows, &count) != 0)
        return;
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (address_of_row(rows, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < count)
        end_by(place, address, address_of_row(rows, low));
    Dwarf_Line *row = low ? dwarf_onesrcline(rows, low - 1) : NULL;
    bool ended = true;
    int line = 0;
    if (dwarf_lineendsequence(row, &ended) != 0 || ended || dwarf_lineno(row, &line) != 0)
        return;
    const char *file = dwarf_linesrc(row, NULL, NULL);
    frame->file = file ? file : "";
    frame->line = (uint32_t)line;
    frame->unit = *unit;
    dwarf_line_file(row, &(Dwarf_Files *){NULL}, &frame->file_number);
}

void source_lines_find(struct source_lines *lines, uint64_t address, struct package package,
                       struct source_place *place)
{
    place->start = place->end = place->missing_unit = place->count = 0;
    place->same_until = UINT64_MAX;
    struct range *unit = range_at(&lines->units, address, place);
    if (!unit)
        return;
    const struct source_frame blank = {.name = "", .folder = text_of(&unit->die, DW_AT_comp_dir), .file = ""};
    struct source_frame *frame = &place->frames[place->count++];
    *frame = blank;
    const struct unit_functions *functions = functions_of(lines, &unit->die, package);
    place->missing_unit = functions->missing_unit;
    struct range *function = range_at(&functions->ranges, address, place);
    if (function) {
        place->start = function->start;
        place->end = function->end;
        dwarf_ranges(&function->die, 0, &(Dwarf_Addr){0}, &place->entry, &(Dwarf_Addr){0});
        frame->name = name_of(&function->die);
        for (Dwarf_Die scope = function->die; find_inlined(&scope, address, place, &scope, 0);) {
            set_call_site(frame, &scope, functions->is_split ? &unit->die : NULL);
            if (place->count == PLACE_FRAMES_MAX || !*name_of(&scope))
                return;
            frame = &place->frames[place->count++];
            *frame = blank;
            frame->name = name_of(&scope);
        }
    }
    set_line(frame, &unit->die, address, place);
}

struct source_checksum source_lines_checksum(struct source_frame *frame)
{
    if (!frame->unit.addr)
        return (struct source_checksum){0};
    struct cursor table = section_content(dwarf_getelf(dwarf_cu_getdwarf(frame->unit.cu)), ".debug_line");
    cursor_take(&table, number_of(&frame->unit, DW_AT_stmt_list, SIZE_MAX));
    return source_checksum_find(table, frame->file_number);
}
