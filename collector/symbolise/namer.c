#include "collector/symbolise/namer.h"

#include <inttypes.h>

#include "collector/base/box_text.h"
#include "collector/symbolise/context.h"
#include "collector/symbolise/program_name.h"

/* Keys: a module's is its kind, its name, a zero and its build id. A function's is its module's kind, its
 * module's name, a zero, its name, a zero, its program and a zero; and then, by place, its offset and its
 * table's id. */

struct place {
    uint64_t offset;
    uint32_t module;
    uint32_t is_return_address;
};

void namer_init(struct namer *namer, struct store *store, struct symbol_cache *cache)
{
    *namer = (struct namer){
        .store = store,
        .cache = cache,
        .modules.value_size = sizeof(struct symbol_table),
        .places.value_size = sizeof(uint32_t),
        .functions.value_size = sizeof(uint8_t),
    };
}

void namer_free(struct namer *namer)
{
    dictionary_free(&namer->modules);
    dictionary_free(&namer->places);
    dictionary_free(&namer->functions);
    buffer_free(&namer->key);
}

size_t namer_bytes(const struct namer *namer)
{
    return dictionary_bytes(&namer->modules) + dictionary_bytes(&namer->places) +
           dictionary_bytes(&namer->functions);
}

uint32_t namer_module(struct namer *namer, const WireModule *module)
{
    struct buffer *key = &namer->key;
    key->size = 0;
    buffer_append(key, &(uint8_t){(uint8_t)module->kind}, 1);
    box_text_append(key, module->name);
    buffer_append(key, "", 1);
    buffer_append(key, module->build_id.data, module->build_id.len);
    bool added;
    uint32_t number = dictionary_add(&namer->modules, key->bytes, key->size, &added);
    if (added && module->kind != WIRE_MODULE(KERNEL_FUNCTION))
        *(struct symbol_table *)dictionary_value(&namer->modules, number) =
            symbol_cache_get(namer->cache, namer->store, module->build_id);
    return number;
}

static bool names_itself(int kind)
{
    return kind == WIRE_MODULE(PLACEHOLDER) || kind == WIRE_MODULE(KERNEL_PLACEHOLDER) ||
           kind == WIRE_MODULE(KERNEL_FUNCTION);
}

static void append_program(struct namer *namer, const struct place *place, const char *module)
{
    struct buffer *key = &namer->key;
    size_t id_start = 1 + strlen(module) + 1;
    buffer_append(key, module, *program_name_of(module).tag ? strcspn(module, "/") : 0);
    buffer_append(key, "", 1);
    if (!namer->by_place)
        return;
    buffer_append(key, &(uint64_t){place->offset - place->is_return_address}, sizeof(uint64_t));
    buffer_append(key, module - 1 + id_start, intern_size(&namer->modules.keys, place->module) - id_start);
}

static uint32_t add_function(struct namer *namer, const struct place *place)
{
    const char *module = dictionary_key(&namer->modules, place->module);
    int kind = (uint8_t)*module++;
    const char *symbol = symbol_table_name(dictionary_value(&namer->modules, place->module),
                                           place->offset - place->is_return_address);
    struct buffer *key = &namer->key;
    key->size = 0;
    buffer_print(key, "%c%s%c", kind, kind == WIRE_MODULE(KERNEL_FUNCTION) ? "[bpf]" : module, 0);
    if (symbol)
        box_text_append(key, wire_text(symbol));
    else if (kind == WIRE_MODULE(KERNEL_FUNCTION) && strchr(module, '/'))
        buffer_print(key, "%s", strchr(module, '/') + 1);
    else if (names_itself(kind))
        buffer_print(key, "%s", module);
    else
        buffer_print(key, "%s+0x%" PRIx64, module, place->offset);
    buffer_append(key, "", 1);
    if (kind == WIRE_MODULE(KERNEL_FUNCTION))
        append_program(namer, place, module);
    bool added;
    uint32_t function = dictionary_add(&namer->functions, key->bytes, key->size, &added);
    if (added && symbol && kind == WIRE_MODULE(KERNEL))
        *(uint8_t *)dictionary_value(&namer->functions, function) = (uint8_t)context_marks(symbol);
    return function;
}

uint32_t namer_function(struct namer *namer, uint32_t module, uint64_t offset, bool is_return_address)
{
    struct place place = {offset, module, is_return_address};
    bool added;
    uint32_t *function =
        dictionary_value(&namer->places, dictionary_add(&namer->places, &place, sizeof(place), &added));
    if (added)
        *function = add_function(namer, &place);
    return *function;
}

uint8_t namer_marks(const struct namer *namer, uint32_t function)
{
    return *(const uint8_t *)dictionary_value(&namer->functions, function);
}

struct function namer_describe(const struct namer *namer, uint32_t function)
{
    const char *module = dictionary_key(&namer->functions, function);
    int kind = (uint8_t)*module++;
    struct function described = {
        .name = module + strlen(module) + 1,
        .module = module,
        .in_kernel = kind >= WIRE_MODULE(KERNEL) && kind <= WIRE_MODULE(KERNEL_PLACEHOLDER),
        .program = "",
    };
    if (kind != WIRE_MODULE(KERNEL_FUNCTION))
        return described;
    described.program = described.name + strlen(described.name) + 1;
    if (namer->by_place) {
        const char *place = described.program + strlen(described.program) + 1;
        const char *table = place + sizeof(described.offset);
        memcpy(&described.offset, place, sizeof(described.offset));
        described.table =
            wire_bytes(table, (size_t)(module - 1 + intern_size(&namer->functions.keys, function) - table));
    }
    return described;
}

bool function_in_program(const struct function *function, const char *wanted)
{
    return *function->program && (program_name_matches(program_name_of(function->program), wanted) ||
                                  strcmp(function->name, wanted) == 0);
}
