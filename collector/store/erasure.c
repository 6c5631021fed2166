#include "collector/store/erasure.h"

#include "collector/base/box_text.h"
#include "common/text.h"

static WireBytes key_of(struct buffer *key, const uint8_t *run, const char *host)
{
    key->size = 0;
    buffer_append(key, run, BATCH_RUN_BYTES);
    buffer_print(key, "%s", host);
    return wire_bytes(key->bytes, key->size);
}

static void add_part(struct erasure *erasure, const struct run *run, uint64_t spell_key)
{
    struct erased_part *part = BUFFER_PUSH(&erasure->parts, struct erased_part);
    *part = (struct erased_part){.host = run->host, .spell_key = spell_key};
    memcpy(part->run, run->uid, sizeof(part->run));
}

void erasure_add(struct erasure *erasure, const struct run *run)
{
    struct buffer scratch = {0};
    WireBytes key = key_of(&scratch, run->uid, run->host);
    bool is_whole = true;
    for (size_t i = 0; i < run->spell_count; i++)
        is_whole &= run->spells[i].has_labels;
    erasure->runs.value_size = sizeof(is_whole);
    *(bool *)dictionary_entry(&erasure->runs, key.data, key.len, NULL) = is_whole;
    if (is_whole)
        add_part(erasure, run, 0);
    for (size_t i = 0; !is_whole && i < run->spell_count; i++)
        if (run->spells[i].has_labels)
            add_part(erasure, run, run->spells[i].key);
    buffer_free(&scratch);
}

void erasure_find_hosts(struct erasure *erasure, const struct roster *all)
{
    struct buffer scratch = {0};
    struct dictionary staying = {0};
    for (const struct run *run = all->runs; run < all->runs + all->run_count; run++) {
        WireBytes key = key_of(&scratch, run->uid, run->host);
        const bool *is_whole = dictionary_find(&erasure->runs, key.data, key.len);
        if (!is_whole || !*is_whole)
            dictionary_add_text(&staying, run->host);
    }
    FOR_EACH_ERASED (part, erasure)
        if (!dictionary_has(&staying, part->host, strlen(part->host) + 1))
            dictionary_add_text(&erasure->hosts, part->host);
    dictionary_free(&staying);
    buffer_free(&scratch);
}

void erasure_free(struct erasure *erasure)
{
    buffer_free(&erasure->parts);
    dictionary_free(&erasure->runs);
    dictionary_free(&erasure->hosts);
}

/* A table outlasts the run that sent it. */
bool erasure_has_sender(const struct erasure *erasure, WireBytes chunk)
{
    struct batch_header header;
    struct buffer text = {0};
    struct buffer scratch = {0};
    if (batch_peek(&header, chunk.data, chunk.len, &(struct error){{0}}) < 0)
        return false;
    const char *host = box_text(&text, wire_text(header.device));
    WireBytes key = key_of(&scratch, header.run, host);
    bool has = dictionary_has(&erasure->runs, key.data, key.len) ||
               dictionary_has(&erasure->hosts, host, strlen(host) + 1);
    buffer_free(&text);
    buffer_free(&scratch);
    return has;
}

WireBytes erasure_disown(WireBytes chunk, struct buffer *out)
{
    struct batch_header header;
    if (batch_check(&header, chunk.data, chunk.len, &(struct error){{0}}) < 0)
        return (WireBytes){0};
    const uint8_t *body = chunk.data + batch_header_bytes(&header);
    text_copy(header.device, sizeof(header.device), ERASURE_DEVICE);
    out->size = 0;
    buffer_extend(out, batch_header_bytes(&header));
    buffer_append(out, body, header.body_bytes);
    batch_seal(&header, out->bytes);
    return wire_bytes(out->bytes, out->size);
}
