#include "collector/store/roster.h"

#include <stdlib.h>
#include <strings.h>

#include "collector/store/backend.h"
#include "collector/store/box_names.h"
#include "common/clock.h"

/* Until the texts and the spells have stopped moving. */
struct run_draft {
    struct run run;
    uint32_t host;
    uint32_t device;
    size_t first_spell;
};

struct text_facts {
    bool is_checked;
    bool has_labels;
    bool has_rival_labels;
};

struct gathering {
    struct roster *roster;
    struct box_names names;
    struct buffer drafts;
    json_t *confinement;
};

static void add_box(void *names, const char *host, const char *hardware)
{
    box_names_add(names, host, hardware);
}

/* The host whose runs to read, or NULL for all. */
static const char *read_names(struct gathering *gathering, struct buffer *prefix)
{
    struct store *store = gathering->roster->store;
    const char *host = gathering->roster->selection.device;
    store->backend->boxes(store, host, add_box, &gathering->names);
    if (host && !dictionary_count(&gathering->names.hosts) && box_name_host_length(host)) {
        buffer_append(prefix, host, box_name_host_length(host));
        host = buffer_text(prefix);
        store->backend->boxes(store, host, add_box, &gathering->names);
    }
    box_names_count(&gathering->names);
    return host;
}

json_t *description_label(const json_t *description, const char *wanted)
{
    json_t *labels = json_object_get(description, "labels");
    const char *key;
    json_t *value;
    json_t *found = json_object_get(labels, wanted);
    json_object_foreach (labels, key, value)
        found = !found && strcasecmp(key, wanted) == 0 ? value : found;
    return found;
}

bool description_has_labels(const char *description, json_t *wanted)
{
    json_t *parsed = wanted ? json_loads(description, 0, NULL) : NULL;
    bool has = true;
    const char *key;
    json_t *value;
    json_object_foreach (wanted, key, value)
        has &= json_equal(description_label(parsed, key), value);
    json_decref(parsed);
    return has;
}

static void describe_spell(struct roster *roster, struct spell *spell, const char *description)
{
    spell->text = dictionary_add_text(&roster->texts, description);
    struct text_facts *facts = dictionary_value(&roster->texts, spell->text);
    if (!facts->is_checked)
        *facts = (struct text_facts){true, description_has_labels(description, roster->selection.labels),
                                     description_has_labels(description, roster->rival.labels)};
    spell->has_labels = facts->has_labels;
    spell->has_rival_labels = facts->has_rival_labels;
}

static bool has_run(const struct store_selection *selection, struct box_name name,
                    const struct sender *sender)
{
    return box_name_matches(name, selection->device) &&
           (!selection->runs || dictionary_has(selection->runs, sender->run.data, sender->run.len));
}

/* NULL if the run is of another box. */
static struct run_draft *draft_for(struct gathering *gathering, const struct found_spell *found)
{
    struct roster *roster = gathering->roster;
    const struct sender *sender = &found->sender;
    size_t count = BUFFER_COUNT(&gathering->drafts, struct run_draft);
    struct run_draft *draft = count ? &BUFFER_ITEMS(&gathering->drafts, struct run_draft)[count - 1] : NULL;
    if (draft && draft->run.id == found->run_id)
        return draft;
    struct box_name name = box_names_find(&gathering->names, sender->host, sender->hardware);
    if (!has_run(&roster->selection, name, sender) ||
        (!roster->selection.device && strcmp(sender->host, STORE_TRAIL_DEVICE) == 0))
        return NULL;
    draft = BUFFER_PUSH(&gathering->drafts, struct run_draft);
    draft->run = (struct run){.id = found->run_id,
                              .received_ns = sender->received_ns,
                              .closed = sender->closed,
                              .is_rival_device = roster->has_rival && has_run(&roster->rival, name, sender),
                              .from_ns = INT64_MIN};
    if (sender->run.len == sizeof(draft->run.uid))
        memcpy(draft->run.uid, sender->run.data, sender->run.len);
    draft->host = dictionary_add_text(&roster->texts, sender->host);
    draft->device = dictionary_add_text(&roster->texts, name.shown);
    draft->first_spell = BUFFER_COUNT(&roster->spells, struct spell);
    return draft;
}

/* Every answer starts from spells, so this is all that keeps a confined reader from the rest. */
static void add_spell(void *context, const struct found_spell *found)
{
    struct gathering *gathering = context;
    bool is_visible =
        found->spell.key && description_has_labels(found->sender.description, gathering->confinement);
    struct run_draft *draft = is_visible ? draft_for(gathering, found) : NULL;
    if (!draft)
        return;
    struct spell *spell = BUFFER_PUSH(&gathering->roster->spells, struct spell);
    *spell = found->spell;
    describe_spell(gathering->roster, spell, found->sender.description);
    draft->run.spell_count++;
}

static int compare_spells(const void *left, const void *right)
{
    const struct spell *a = left;
    const struct spell *b = right;
    return a->key != b->key ? ORDER(a->key, b->key) : ORDER(a->time_uncertain, b->time_uncertain);
}

static struct spell *find_spell(const struct run *run, uint64_t key, bool time_uncertain)
{
    return bsearch(&(struct spell){.key = key, .time_uncertain = time_uncertain}, run->spells,
                   run->spell_count, sizeof(struct spell), compare_spells);
}

static struct run finish_run(const struct roster *roster, const struct run_draft *draft)
{
    struct run run = draft->run;
    struct extent extents[2] = {0}; /* certain, and not */
    run.host = dictionary_key(&roster->texts, draft->host);
    run.device = dictionary_key(&roster->texts, draft->device);
    run.spells = BUFFER_ITEMS(&roster->spells, struct spell) + draft->first_spell;
    run.first_sequence = INT64_MAX;
    run.last_sequence = -1;
    qsort(run.spells, run.spell_count, sizeof(*run.spells), compare_spells);
    for (struct spell *spell = run.spells; spell < run.spells + run.spell_count; spell++) {
        spell->description = dictionary_key(&roster->texts, spell->text);
        extent_add(&extents[spell->time_uncertain], spell->extent);
        run.longest_span_ns = GREATER(run.longest_span_ns, spell->longest_span_ns);
        run.first_sequence = LESSER(run.first_sequence, spell->first_sequence);
        run.last_sequence = GREATER(run.last_sequence, spell->last_sequence);
    }
    run.time_uncertain = !extents[0].is_set;
    run.extent = extents[run.time_uncertain];
    return run;
}

/* Runs of uncertain time come first, in the order of their arrival. */
static int compare_runs(const void *left, const void *right)
{
    const struct run *a = left;
    const struct run *b = right;
    if (a->device != b->device)
        return strcmp(a->device, b->device);
    if (a->time_uncertain != b->time_uncertain)
        return a->time_uncertain ? -1 : 1;
    if (a->time_uncertain && a->received_ns != b->received_ns)
        return ORDER(a->received_ns, b->received_ns);
    return a->extent.end_ns != b->extent.end_ns ? ORDER(a->extent.end_ns, b->extent.end_ns)
                                                : memcmp(a->uid, b->uid, sizeof(a->uid));
}

static void mark_superseded(struct roster *roster)
{
    int64_t began_ns = 0;
    int64_t received_ns = 0;
    for (size_t i = roster->run_count; i-- > 0;) {
        struct run *run = &roster->runs[i];
        if (i + 1 == roster->run_count || run[1].device != run->device)
            began_ns = received_ns = INT64_MIN;
        run->superseded =
            run->time_uncertain ? received_ns >= run->received_ns : began_ns > run->extent.end_ns;
        began_ns = GREATER(began_ns, run->extent.start_ns);
        received_ns = GREATER(received_ns, run->received_ns);
    }
}

static int64_t to_ns_for(const struct roster *roster, const struct store_selection *selection,
                         bool time_uncertain)
{
    bool is_until_now = selection->to_ns == INT64_MAX && selection->from_ns > 0 &&
                        selection->from_ns < roster->uncertain_to_ns;
    return time_uncertain && is_until_now ? roster->uncertain_to_ns : selection->to_ns;
}

static bool holds(const struct roster *roster, const struct store_selection *selection,
                  const struct stretch *stretch)
{
    return stretch->end_ns >= selection->from_ns &&
           stretch->opens_ns < to_ns_for(roster, selection, stretch->time_uncertain);
}

static bool touches(const struct roster *roster, struct extent extent, bool time_uncertain)
{
    return holds(roster, &roster->selection,
                 &(struct stretch){
                     .opens_ns = extent.start_ns, .end_ns = extent.end_ns, .time_uncertain = time_uncertain});
}

/* Returns whether only the rows can tell: a spell may be broken by others, and one of uncertain time by
 * anything. */
static bool hear_spells(const struct roster *roster, struct run *run)
{
    bool is_unsure = false;
    for (struct spell *spell = run->spells; spell < run->spells + run->spell_count; spell++) {
        spell->is_heard = touches(roster, spell->extent, spell->time_uncertain);
        spell->heard_ns = spell->extent.end_ns;
        bool is_cut = spell->extent.start_ns < roster->selection.from_ns ||
                      spell->extent.end_ns >= to_ns_for(roster, &roster->selection, spell->time_uncertain);
        is_unsure |= spell->is_heard && is_cut && (spell->time_uncertain || run->spell_count > 1);
    }
    for (size_t i = 0; is_unsure && i < run->spell_count; i++)
        run->spells[i].is_heard = false;
    return is_unsure;
}

static void hear_row(void *context, const struct row *row, WireBytes coverage)
{
    (void)coverage;
    const struct roster *roster = context;
    struct spell *spell = find_spell(row->run, row->spell_key, row->stretch.time_uncertain);
    if (!spell || !holds(roster, &roster->selection, &row->stretch))
        return;
    spell->heard_ns = spell->is_heard ? GREATER(spell->heard_ns, row->stretch.end_ns) : row->stretch.end_ns;
    spell->is_heard = true;
}

static void hear_runs(struct roster *roster)
{
    struct buffer unsure = {0};
    for (struct run *run = roster->runs; run < roster->runs + roster->run_count; run++)
        if (hear_spells(roster, run))
            *BUFFER_PUSH(&unsure, struct window) =
                (struct window){run, roster->selection.from_ns, roster->selection.to_ns};
    for (enum batch_class class = BATCH_MEASUREMENTS; unsure.size && class <= BATCH_EVENTS; class ++) {
        const struct reach reach = roster_reach(roster, class, STORE_DAY_NS);
        roster->store->backend->rows(roster->store, BUFFER_ITEMS(&unsure, struct window),
                                     BUFFER_COUNT(&unsure, struct window), &reach, hear_row, roster);
    }
    buffer_free(&unsure);
}

/* In a hole of a run, the box is as it last described itself. */
static void hear_through_hole(const struct roster *roster, struct run *run)
{
    struct spell *last = NULL;
    if (run->time_uncertain || !touches(roster, run->extent, false))
        return;
    for (struct spell *spell = run->spells; spell < run->spells + run->spell_count; spell++) {
        if (spell->time_uncertain || spell->extent.start_ns >= roster->selection.to_ns)
            continue;
        if (spell->is_heard)
            return;
        last = !last || spell->extent.start_ns > last->extent.start_ns ? spell : last;
    }
    if (last)
        last->is_heard = true;
}

static bool is_later(const struct spell *a, const struct spell *b)
{
    if (a->time_uncertain != b->time_uncertain)
        return b->time_uncertain;
    return a->time_uncertain || a->heard_ns == b->heard_ns ? a->last_sequence > b->last_sequence
                                                           : a->heard_ns > b->heard_ns;
}

/* The first batches may be missing. */
static bool may_have_hole_in_range(const struct roster *roster, const struct run *run)
{
    int64_t missing = run->first_sequence == INT64_MAX ? 0 : run->first_sequence;
    int64_t lead_ns = (int64_t)LESSER((__int128)missing * run->longest_span_ns, INT64_MAX);
    return !run->time_uncertain &&
           touches(roster, extent_between(time_before(run->extent.start_ns, lead_ns), run->extent.end_ns),
                   false);
}

/* Returns whether the selection reaches the run. */
static bool choose_spells(struct roster *roster, struct run *run, struct extent extents[2])
{
    bool has_any_labels = false;
    hear_through_hole(roster, run);
    for (const struct spell *spell = run->spells; spell < run->spells + run->spell_count; spell++) {
        has_any_labels |= spell->has_labels;
        if (!spell_is_selected(spell))
            continue;
        extent_add(&extents[spell->time_uncertain], spell->extent);
        roster->longest_span_ns = GREATER(roster->longest_span_ns, spell->longest_span_ns);
        run->latest = !run->latest || is_later(spell, run->latest) ? spell : run->latest;
    }
    return run->latest || (has_any_labels && may_have_hole_in_range(roster, run));
}

static void keep_selected(struct roster *roster)
{
    struct extent extents[2] = {0};
    size_t kept = 0;
    for (size_t i = 0; i < roster->run_count; i++) {
        struct run run = roster->runs[i];
        if (!choose_spells(roster, &run, extents))
            continue;
        roster->device_count += !kept || roster->runs[kept - 1].device != run.device;
        run.device_number = roster->device_count - 1;
        roster->runs[kept++] = run;
    }
    roster->run_count = kept;
    struct extent extent = extents[!extents[0].is_set];
    if (extent.is_set)
        roster->extent = extent_between(GREATER(extent.start_ns, roster->selection.from_ns),
                                        LESSER(extent.end_ns, roster->selection.to_ns));
}

static void read_runs(struct roster *roster)
{
    struct gathering gathering = {.roster = roster};
    struct buffer prefix = {0};
    roster->texts.value_size = sizeof(struct text_facts);
    roster->uncertain_to_ns = clock_ns(CLOCK_REALTIME) + STORE_FUTURE_NS;
    if (roster->store->confinement)
        gathering.confinement = json_loads(roster->store->confinement, 0, NULL);
    const char *host = read_names(&gathering, &prefix);
    roster->store->backend->spells(roster->store, host, roster->selection.from_ns, add_spell, &gathering);
    roster->run_count = BUFFER_COUNT(&gathering.drafts, struct run_draft);
    roster->runs = must_allocate(roster->run_count, sizeof(*roster->runs));
    for (size_t i = 0; i < roster->run_count; i++)
        roster->runs[i] = finish_run(roster, &BUFFER_ITEMS(&gathering.drafts, struct run_draft)[i]);
    box_names_free(&gathering.names);
    json_decref(gathering.confinement);
    buffer_free(&gathering.drafts);
    buffer_free(&prefix);
    qsort(roster->runs, roster->run_count, sizeof(*roster->runs), compare_runs);
    mark_superseded(roster);
    hear_runs(roster);
    keep_selected(roster);
}

void roster_read(struct roster *roster, struct store *store, const struct store_selection *selection)
{
    *roster = (struct roster){.store = store, .selection = *selection};
    read_runs(roster);
}

static bool is_narrower(const struct store_selection *a, const struct store_selection *b)
{
    const int orders[] = {
        ORDER(a->device ? strlen(a->device) : 0, b->device ? strlen(b->device) : 0),
        ORDER(json_object_size(a->labels), json_object_size(b->labels)),
        ORDER((__int128)b->to_ns - b->from_ns, (__int128)a->to_ns - a->from_ns),
    };
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i] > 0;
    return false;
}

void roster_read_rivals(struct roster rosters[2], struct store *store,
                        const struct store_selection selections[2])
{
    size_t winner = is_narrower(&selections[1], &selections[0]);
    for (size_t i = 0; i < 2; i++) {
        rosters[i] = (struct roster){.store = store,
                                     .selection = selections[i],
                                     .rival = selections[!i],
                                     .has_rival = true,
                                     .wins_ties = i == winner};
        read_runs(&rosters[i]);
    }
}

void roster_free(struct roster *roster)
{
    free(roster->runs);
    buffer_free(&roster->spells);
    dictionary_free(&roster->texts);
}

bool roster_is_latest(const struct roster *roster, const struct run *run)
{
    if (!run->latest)
        return false;
    for (const struct run *next = run + 1;
         next < roster->runs + roster->run_count && next->device_number == run->device_number; next++)
        if (next->latest)
            return false;
    return true;
}

struct reach roster_reach(const struct roster *roster, enum batch_class class, int64_t grain_ns)
{
    const struct store_selection *own = &roster->selection;
    struct reach reach = {.class = class, .grain_ns = grain_ns, .from_ns = own->from_ns, .to_ns = own->to_ns};
    const int64_t cuts[] = {own->from_ns, roster->rival.from_ns, roster->rival.to_ns};
    if (roster->has_rival)
        memcpy(reach.cuts, cuts, sizeof(cuts));
    reach.cuts[COUNT_OF(cuts)] = to_ns_for(roster, own, true);
    return reach;
}

static int64_t held_ns(const struct store_selection *selection, const struct stretch *stretch)
{
    return LESSER(selection->to_ns, stretch->end_ns) - GREATER(selection->from_ns, stretch->start_ns);
}

/* A table's batch has no labels, and goes with its run. A spell that began after the roster was read is not
 * in it. */
bool roster_selects(const struct roster *roster, const struct row *row)
{
    const struct stretch *stretch = &row->stretch;
    const struct spell *spell = find_spell(row->run, row->spell_key, stretch->time_uncertain);
    if (row->spell_key && (!spell || !spell->has_labels))
        return false;
    if (!holds(roster, &roster->selection, stretch) || stretch->end_ns < row->run->from_ns ||
        (row->run->certain_only && stretch->time_uncertain))
        return false;
    if (!row->run->is_rival_device || !spell || !spell->has_rival_labels ||
        !holds(roster, &roster->rival, stretch))
        return true;
    int64_t own_ns = held_ns(&roster->selection, stretch);
    int64_t rival_ns = held_ns(&roster->rival, stretch);
    return own_ns == rival_ns ? roster->wins_ties : own_ns > rival_ns;
}
