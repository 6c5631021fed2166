#include "agent/pipeline/encode/shipper.h"

#include "common/clock.h"

/* A full chunk fits the smallest batch even if it does not compress. */
enum {
    CHUNK_SYMBOLS = 768,
    CHUNK_NAME_BYTES = 20 * 1024,
};

void shipper_init(struct shipper *shipper, struct arena *arena)
{
    shipper->chunk = (WireSymbolChunk)WIRE_INIT(SYMBOL_CHUNK);
    shipper->wanted_count = 0;
    shipper->wanted = ARENA_ARRAY(arena, struct build_id, WIRE_WANTED_MAX);

    shipper->chunk.offset_delta = ARENA_ARRAY(arena, int64_t, CHUNK_SYMBOLS);
    shipper->chunk.size = ARENA_ARRAY(arena, uint32_t, CHUNK_SYMBOLS);
    shipper->chunk.size_is_inferred.data = arena_take(arena, CHUNK_SYMBOLS / 8);
    shipper->chunk.names.data = arena_take(arena, CHUNK_NAME_BYTES);
}

bool shipper_want(struct shipper *shipper, const struct build_id *id)
{
    for (size_t i = 0; i < shipper->wanted_count; i++)
        if (build_id_equal(&shipper->wanted[i], id))
            return true;
    if (shipper->wanted_count == WIRE_WANTED_MAX || !id->size)
        return false;
    shipper->wanted[shipper->wanted_count++] = *id;
    return true;
}

static void begin_chunk(struct shipper *shipper, uint32_t index)
{
    shipper->chunk.index = index;
    shipper->chunk.n_offset_delta = shipper->chunk.n_size = shipper->chunk.names.len = 0;
    shipper->chunk.size_is_inferred.len = 0;
    memset(shipper->chunk.size_is_inferred.data, 0, CHUNK_SYMBOLS / 8);
    shipper->last_offset = 0;
}

void shipper_skip(struct shipper *shipper)
{
    files_close_symbols(shipper->files);
    shipper->chunk.source = WIRE_SOURCE(NO_SYMBOLS);
    memmove(shipper->wanted, shipper->wanted + 1, --shipper->wanted_count * sizeof(*shipper->wanted));
}

void shipper_abandon(struct shipper *shipper)
{
    if (shipper->chunk.source)
        shipper_skip(shipper);
}

static bool begin_table(struct shipper *shipper)
{
    const struct build_id *id = &shipper->wanted[0];

    shipper->chunk.build_id = wire_bytes(id->bytes, id->size);
    shipper->chunk.source = shipper->open(shipper->context, id);
    begin_chunk(shipper, 0);
    return shipper->chunk.source;
}

static void add_symbol(void *context, const struct symbol *symbol)
{
    struct shipper *shipper = context;
    WireSymbolChunk *chunk = &shipper->chunk;
    size_t size = strlen(symbol->name);
    *(char *)mempcpy(chunk->names.data + chunk->names.len, symbol->name, size) = '\0';
    chunk->names.len += size + 1;
    chunk->offset_delta[chunk->n_offset_delta++] = (int64_t)(symbol->offset - shipper->last_offset);
    if (symbol->size_is_inferred) {
        chunk->size_is_inferred.data[chunk->n_size / 8] |= 1 << chunk->n_size % 8;
        chunk->size_is_inferred.len = chunk->n_size / 8 + 1;
    }
    chunk->size[chunk->n_size++] = symbol->size;
    shipper->last_offset = symbol->offset;
}

static void seal_chunk(struct shipper *shipper, bool last)
{
    WireSymbolChunk *chunk = &shipper->chunk;
    WireBatch part = WIRE_INIT(BATCH);
    part.symbols = chunk;
    int64_t now_ns = monotonic_ns();
    sealer_begin(shipper->sealer, BATCH_SYMBOLS, now_ns, now_ns);
    sealer_append(shipper->sealer, &part.base);
    bool sealed = sealer_finish(shipper->sealer, (uint32_t)chunk->n_size, last ? BATCH_TABLE_END : 0,
                                batch_table_key(chunk->build_id.data, chunk->build_id.len, chunk->source));
    if (last || !sealed)
        shipper_skip(shipper);
    else
        begin_chunk(shipper, chunk->index + 1);
}

/* The packed symbols go first, in chunks of their own, so the room for names is free for them. Returns how
 * many bytes it has sealed, or -1. */
static ssize_t send_packed(struct shipper *shipper)
{
    WireSymbolChunk *chunk = &shipper->chunk;
    ssize_t size = files_read_packed_symbols(shipper->files, chunk->names.data, CHUNK_NAME_BYTES);
    if (size <= 0)
        return size;
    uint64_t code_offsets[ELF_SEGMENTS_MAX];
    chunk->packed_symbols = wire_bytes(chunk->names.data, (size_t)size);
    chunk->packed_code_offsets = code_offsets;
    chunk->n_packed_code_offsets = files_code_offsets(shipper->files, code_offsets);
    seal_chunk(shipper, false);
    chunk->packed_symbols.len = chunk->n_packed_code_offsets = 0;
    chunk->packed_code_offsets = NULL;
    return size;
}

/* What more the chunk takes, with room for a last name of any length. */
static struct symbol_step room_in_chunk(struct shipper *shipper)
{
    size_t name_bytes = CHUNK_NAME_BYTES - SYMBOL_NAME_MAX;
    return (struct symbol_step){CHUNK_SYMBOLS - shipper->chunk.n_size,
                                name_bytes - LESSER(shipper->chunk.names.len, name_bytes), add_symbol,
                                shipper};
}

void shipper_step(struct shipper *shipper)
{
    if (!shipper->chunk.source && !begin_table(shipper)) {
        shipper_skip(shipper);
        return;
    }
    ssize_t packed_bytes = send_packed(shipper);
    if (packed_bytes > 0)
        return;
    enum symbol_result result =
        packed_bytes < 0 ? SYMBOLS_FAILED : files_read_symbols(shipper->files, room_in_chunk(shipper));
    struct symbol_step room = room_in_chunk(shipper);
    if (result == SYMBOLS_FAILED) {
        modules_withdraw(shipper->modules, &shipper->wanted[0], WIRE_SOURCE(NO_SYMBOLS));
        shipper_skip(shipper);
    } else if (result == SYMBOLS_ENDED || !room.count || !room.name_bytes) {
        seal_chunk(shipper, result == SYMBOLS_ENDED);
    }
}
