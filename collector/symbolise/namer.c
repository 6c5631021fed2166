#include "collector/symbolise/namer.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/model/program_name.h"
#include "collector/symbolise/context.h"
#include "collector/symbolise/program_table.h"
#include "common/text.h"

/* A module's key is its kind, its name, a zero and its build id. */

struct place {
    uint64_t offset;
    uint32_t module;
    uint32_t is_return_address;
};

/* The value of a place, in `chains`. */
struct chain_span {
    uint32_t first;
    uint32_t count;
};

/* Text is a number in `texts`, where 0 is "". */
struct function_key {
    uint64_t offset;
    uint64_t table;
    uint32_t name;
    uint32_t module_name;
    uint32_t module; /* plus 1, or 0 */
    uint32_t program;
    uint32_t file;
    uint32_t line;
    uint32_t origin;
    uint16_t named;
    uint16_t inlined;
};

struct function_value {
    uint32_t label;
    uint8_t marks;
};

void namer_init(struct namer *namer, struct store *store, struct symbol_cache *cache)
{
    *namer = (struct namer){
        .store = store,
        .cache = cache,
        .deadline_ns = cache->library ? library_begin_query(cache->library) : 0,
        .modules.value_size = sizeof(struct named_module),
        .places.value_size = sizeof(struct chain_span),
        .functions.value_size = sizeof(struct function_value),
    };
    dictionary_add_text(&namer->texts, "");
    /* The library fills it under a lock, where a first allocation would not be the query's to free. */
    buffer_reserve(&namer->answer, 0);
}

void namer_free(struct namer *namer)
{
    for (uint32_t i = 0; i < dictionary_count(&namer->modules); i++) {
        struct named_module *module = dictionary_value(&namer->modules, i);
        if (module->lines)
            program_table_free(module->lines);
        free(module->lines);
        free(module->files);
    }
    dictionary_free(&namer->modules);
    dictionary_free(&namer->places);
    dictionary_free(&namer->functions);
    dictionary_free(&namer->texts);
    buffer_free(&namer->code_offsets);
    buffer_free(&namer->chains);
    buffer_free(&namer->text);
    buffer_free(&namer->answer);
}

static bool names_itself(int kind)
{
    return kind != WIRE_MODULE(USER) && kind != WIRE_MODULE(KERNEL) && kind != WIRE_MODULE(KERNEL_MODULE);
}

static uint32_t add_text(struct namer *namer, const char *text)
{
    return *text ? dictionary_add_text(&namer->texts, box_text(&namer->text, wire_text(text))) : 0;
}

static const char *text_of(const struct namer *namer, uint32_t text)
{
    return dictionary_key(&namer->texts, text);
}

uint32_t namer_module(struct namer *namer, const WireModule *wire)
{
    struct buffer *key = &namer->text;
    key->size = 0;
    buffer_append(key, &(uint8_t){(uint8_t)wire->kind}, 1);
    box_text_append(key, wire->name);
    buffer_append(key, "", 1);
    buffer_append(key, wire->build_id.data, wire->build_id.len);
    bool added;
    uint32_t number = dictionary_add(&namer->modules, key->bytes, key->size, &added);
    if (!added)
        return number;
    struct named_module *module = dictionary_value(&namer->modules, number);
    module->kind = wire->kind;
    module->name = dictionary_add_text(&namer->texts, (const char *)key->bytes + 1);
    module->first_code_offset = (uint32_t)BUFFER_COUNT(&namer->code_offsets, uint32_t);
    module->code_offset_count = (uint8_t)LESSER(wire->n_code_offsets, WIRE_CODE_OFFSETS_MAX);
    buffer_append(&namer->code_offsets, wire->code_offsets, module->code_offset_count * sizeof(uint32_t));
    return number;
}

WireBytes namer_build_id(const struct namer *namer, uint32_t module)
{
    const char *key = dictionary_key(&namer->modules, module);
    size_t start = 1 + strlen(key + 1) + 1;
    return wire_bytes(key + start, dictionary_key_size(&namer->modules, module) - start);
}

static void set_program_line(struct namer *namer, uint32_t number, uint64_t offset,
                             struct library_frame *frame)
{
    struct named_module *module = dictionary_value(&namer->modules, number);
    if (!module->lines) {
        struct program_table *table = module->lines = must_allocate(1, sizeof(*table));
        program_table_load(table, namer->store, &namer->cache->unpacker, namer_build_id(namer, number));
        buffer_free(&table->translated);
        buffer_free(&table->jited);
        namer->module_bytes += sizeof(*table) + dictionary_bytes(&table->texts) + table->spans.capacity;
    }
    const struct program_span *span = program_table_span_at(module->lines, offset);
    if (span) {
        frame->file = program_table_text(module->lines, span->file);
        frame->line = span->line;
    }
}

/* Only once a frame needs them: a batch may list very many modules that none refers to. */
static void seek_names(struct namer *namer, uint32_t number)
{
    struct named_module *module = dictionary_value(&namer->modules, number);
    if (module->names_sought || names_itself(module->kind))
        return;
    module->names_sought = true;
    WireModule wire = WIRE_INIT(MODULE);
    wire.kind = module->kind;
    wire.build_id = namer_build_id(namer, number);
    wire.code_offsets = BUFFER_ITEMS(&namer->code_offsets, uint32_t) + module->first_code_offset;
    wire.n_code_offsets = module->code_offset_count;
    module->symbols = symbol_cache_find(namer->cache, namer->store, wire.build_id);
    if (namer->cache->library)
        module->files = library_find(namer->cache->library, &wire, namer->deadline_ns);
    namer->module_bytes += module->files ? sizeof(*module->files) : 0;
}

/* Finds at least one frame. Returns whether they have names; their text is never in the namer's `texts`. */
static bool locate(struct namer *namer, const struct place *place, struct library_place *found)
{
    const struct named_module *module = dictionary_value(&namer->modules, place->module);
    struct library *library = namer->cache->library;
    uint64_t offset = place->offset - place->is_return_address;
    found->count = 0;
    seek_names(namer, place->module);
    if (module->kind == WIRE_MODULE(KERNEL) && module->symbols && place->is_return_address &&
        context_is_planted(symbol_cache_name(namer->cache, module->symbols, namer->store,
                                             namer_build_id(namer, place->module), place->offset)))
        offset = place->offset;
    if (module->files)
        library_locate(library, module->files, offset, &namer->answer, found);
    if (found->count)
        return true;
    struct library_frame *frame = &found->frames[found->count++];
    *frame = (struct library_frame){NULL, "", 0};
    if (module->symbols)
        frame->name = symbol_cache_name(namer->cache, module->symbols, namer->store,
                                        namer_build_id(namer, place->module), offset);
    if (frame->name) {
        frame->name = library_demangle(library, frame->name, &namer->answer);
        return true;
    }
    const char *name = text_of(namer, module->name);
    bool is_generated = module->kind == WIRE_MODULE(KERNEL_FUNCTION);
    namer->answer.size = 0;
    buffer_print(&namer->answer, "%s", is_generated && strchr(name, '/') ? strchr(name, '/') + 1 : name);
    if (!names_itself(module->kind))
        buffer_print(&namer->answer, "+0x%" PRIx64, place->offset);
    frame->name = buffer_text(&namer->answer);
    if (is_generated && namer->detail == DETAIL_PLACES && !namer->subject)
        set_program_line(namer, place->module, offset, frame);
    return is_generated || module->kind == WIRE_MODULE(JIT_FUNCTION);
}

/* What all the frames of a place have in common. */
static struct function_key key_of_module(struct namer *namer, const struct named_module *module)
{
    bool in_kernel = module->kind >= WIRE_MODULE(KERNEL) && module->kind <= WIRE_MODULE(KERNEL_PLACEHOLDER);
    struct function_key key = {.module_name = module->name,
                               .origin = in_kernel ? ORIGIN_KERNEL : ORIGIN_USER};
    if (module->kind == WIRE_MODULE(JIT_FUNCTION))
        key.module_name = dictionary_add_text(&namer->texts, "[jit]");
    if (module->kind != WIRE_MODULE(KERNEL_FUNCTION))
        return key;
    const char *name = text_of(namer, module->name);
    key.origin = text_after(name, "bpf_") ? ORIGIN_BPF : ORIGIN_KERNEL;
    namer->text.size = 0;
    buffer_append(&namer->text, name, *program_name_of(name).tag ? strcspn(name, "/") : 0);
    key.program = dictionary_add_text(&namer->texts, buffer_text(&namer->text));
    key.module_name = dictionary_add_text(&namer->texts, "[bpf]");
    return key;
}

static enum detail detail_of(const struct namer *namer, const struct library_place *found, bool in_program)
{
    bool wanted = !namer->subject || in_program;
    for (size_t i = 0; !wanted && i < found->count; i++)
        wanted = function_name_matches(found->frames[i].name, namer->subject);
    return wanted ? namer->detail : DETAIL_NAMES;
}

static uint32_t label_of(struct namer *namer, const struct function_key *key)
{
    if (!namer->shows_lines || !key->line)
        return key->name;
    const char *file = text_of(namer, key->file);
    namer->text.size = 0;
    buffer_print(&namer->text, "%s (%s:%u)", text_of(namer, key->name), basename(file), key->line);
    return dictionary_add_text(&namer->texts, buffer_text(&namer->text));
}

static uint32_t add_function(struct namer *namer, const struct function_key *key, int module_kind)
{
    bool added;
    uint32_t number = dictionary_add(&namer->functions, key, sizeof(*key), &added);
    if (!added)
        return number;
    struct function_value *value = dictionary_value(&namer->functions, number);
    value->label = label_of(namer, key);
    if (key->named && !key->inlined && module_kind == WIRE_MODULE(KERNEL))
        value->marks = (uint8_t)context_marks(text_of(namer, key->name));
    return number;
}

static struct chain_span add_chain(struct namer *namer, const struct place *place)
{
    const struct named_module *module = dictionary_value(&namer->modules, place->module);
    struct library_place found;
    struct function_key key = key_of_module(namer, module);
    key.named = locate(namer, place, &found);
    enum detail detail = detail_of(namer, &found, key.program);
    if (key.program)
        key.table =
            dictionary_add_text(&namer->texts, box_id_text(namer_build_id(namer, place->module)).text);
    key.module = detail >= DETAIL_BUILDS ? place->module + 1 : 0;
    struct chain_span span = {(uint32_t)BUFFER_COUNT(&namer->chains, uint32_t), (uint32_t)found.count};
    for (size_t i = 0; i < found.count; i++) {
        key.name = add_text(namer, found.frames[i].name);
        key.inlined = i > 0;
        if (detail == DETAIL_PLACES) {
            key.offset = place->offset - (place->offset ? place->is_return_address : 0);
            key.file = add_text(namer, found.frames[i].file);
            key.line = found.frames[i].line;
        }
        *BUFFER_PUSH(&namer->chains, uint32_t) = add_function(namer, &key, module->kind);
    }
    return span;
}

struct chain namer_frames(struct namer *namer, uint32_t module, uint64_t offset, bool is_return_address)
{
    struct place place = {offset, module, is_return_address};
    bool added;
    struct chain_span *span =
        dictionary_value(&namer->places, dictionary_add_fixed(&namer->places, &place, sizeof(place), &added));
    if (added)
        *span = add_chain(namer, &place);
    return (struct chain){BUFFER_ITEMS(&namer->chains, uint32_t) + span->first, span->count};
}

uint8_t namer_marks(const struct namer *namer, uint32_t function)
{
    return ((const struct function_value *)dictionary_value(&namer->functions, function))->marks;
}

struct function namer_describe(const struct namer *namer, uint32_t function)
{
    const struct function_key *key = dictionary_key(&namer->functions, function);
    const struct function_value *value = dictionary_value(&namer->functions, function);
    return (struct function){
        .name = text_of(namer, key->name),
        .label = text_of(namer, value->label),
        .module = text_of(namer, key->module_name),
        .program = text_of(namer, key->program),
        .table = text_of(namer, (uint32_t)key->table),
        .origin = key->origin,
        .named = key->named,
        .inlined = key->inlined,
        .module_number = key->module - 1,
        .build_id = key->module ? namer_build_id(namer, key->module - 1) : wire_text(""),
        .offset = key->offset,
        .file = text_of(namer, key->file),
        .line = key->line,
    };
}

bool function_in_program(const struct function *function, const char *wanted)
{
    struct program_name program = program_name_of(function->program);
    program.table = function->table;
    return *function->program &&
           (program_name_matches(program, wanted) || strcmp(function->name, wanted) == 0);
}

/* Only a template's name has its return type in front. */
const char *const origin_names[] = {[ORIGIN_USER] = "user", [ORIGIN_KERNEL] = "kernel", [ORIGIN_BPF] = "bpf"};

bool function_name_matches(const char *name, const char *wanted)
{
    static const char *const endings[] = {"(",      "[abi:",  ".cold",      ".constprop.",
                                          ".isra.", ".llvm.", ".lto_priv.", ".part."};
    size_t size = strlen(wanted);
    if (strpbrk(wanted, "*?") && !strchr(wanted, '(') && !strstr(wanted, "operator") &&
        fnmatch(wanted, name, 0) == 0)
        return true;
    for (const char *at = name; size && (at = strstr(at, wanted)); at++) {
        if (at != name && (at[-1] != ' ' || at[size] != '(' || wanted[size - 1] != '>'))
            continue;
        for (size_t i = 0; i < COUNT_OF(endings); i++)
            if (!at[size] || text_after(at + size, endings[i]))
                return true;
    }
    return false;
}
