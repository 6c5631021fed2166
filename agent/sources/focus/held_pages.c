#include "agent/sources/focus/held_pages.h"

#include <stdlib.h>
#include <unistd.h>

#include "agent/files/process_job.h"
#include "common/hash.h"

/* Of an entry in a pagemap. */
#define PRESENT (UINT64_C(1) << 63)
#define SWAPPED (UINT64_C(1) << 62)
#define OF_FILE (UINT64_C(1) << 61)
#define EXCLUSIVE (UINT64_C(1) << 56)
#define FRAME ((UINT64_C(1) << 55) - 1) /* 0 without CAP_SYS_ADMIN */

enum {
    SPREAD = 16,
    /* Pages are of one run while the gaps between them are less than so many times what they stand for. */
    RUN_GAPS = 16,
    RUN_LEAST = 4,
};

/* A huge page takes the place of one page of the page tables. */
static uint64_t pages_in(bool is_huge)
{
    return is_huge ? (uint64_t)getpagesize() / sizeof(uint64_t) : 1;
}

static int by_place(const void *left, const void *right)
{
    const struct held_page *a = left;
    const struct held_page *b = right;
    if (a->pid != b->pid)
        return ORDER(a->pid, b->pid);
    return a->page != b->page ? ORDER(a->page, b->page) : ORDER(a->time_ns, b->time_ns);
}

void held_pages_init(struct held_pages *pages, struct arena *arena, uint32_t capacity, struct files *files)
{
    *pages = (struct held_pages){ARENA_ARRAY(arena, struct held_page, capacity), .capacity = capacity,
                                 .files = files};
    pages->firsts = ARENA_ARRAY(arena, uint16_t, capacity);
}

static uint16_t *first_for(const struct held_pages *pages, uint32_t pid, uint64_t page)
{
    return &pages->firsts[(uint32_t)hash_word(pid, page) % pages->capacity];
}

static void append(struct held_pages *pages, struct held_page page)
{
    uint16_t *first = first_for(pages, page.pid, page.page);
    page.next = *first;
    pages->at[pages->count++] = page;
    *first = (uint16_t)pages->count;
}

void held_pages_witness(struct held_pages *pages, const struct record *fault)
{
    uint64_t number = fault->sample.address / (uint64_t)getpagesize();
    for (uint16_t *link = first_for(pages, fault->pid, number); *link;) {
        struct held_page *page = &pages->at[*link - 1];
        if (page->page == number && page->pid == fault->pid && page->time_ns < fault->time_ns) {
            page->faults = 0;
            *link = page->next;
        } else {
            link = &page->next;
        }
    }
}

/* Sorts them, and keeps a page's latest sample. */
static void tidy(struct held_pages *pages)
{
    struct held_page *end = pages->at + pages->count;
    qsort(pages->at, pages->count, sizeof(*pages->at), by_place);
    memset(pages->firsts, 0, pages->capacity * sizeof(*pages->firsts));
    pages->count = 0;
    for (const struct held_page *page = pages->at; page < end; page++)
        if (page->faults && (page + 1 == end || page[1].pid != page->pid || page[1].page != page->page))
            append(pages, *page);
}

static bool is_huge(const struct held_pages *pages, const struct held_page *page, uint64_t entry)
{
    uint64_t size = pages_in(true);
    uint64_t frame = entry & FRAME;
    uint64_t ends[] = {page->page / size * size, page->page / size * size + size - 1};
    return frame && frame % size == page->page % size &&
           files_read_pages(pages->files, page->pid, ends, COUNT_OF(ends)) &&
           (ends[0] & FRAME) == frame / size * size && (ends[1] & FRAME) == (ends[0] & FRAME) + size - 1;
}

/* A page that is shared from the start is the zero page, or a parent's that has only been read. */
static void judge(const struct held_pages *pages, struct held_page *page, uint64_t entry)
{
    bool is_own = entry & PRESENT && !(entry & OF_FILE) && (page->is_checked || entry & EXCLUSIVE);
    if (!is_own && !(entry & SWAPPED))
        page->faults = 0;
    if (is_own && !page->is_checked && (page->is_huge = is_huge(pages, page, entry)))
        page->page -= page->page % pages_in(true);
    page->is_checked = true;
}

static void check(struct held_pages *pages)
{
    uint64_t entries[PAGES_AT_ONCE];
    tidy(pages);
    for (struct held_page *first = pages->at, *end = first + pages->count; first < end;) {
        size_t count = 0;
        for (; first + count < end && count < PAGES_AT_ONCE && first[count].pid == first->pid; count++)
            entries[count] = first[count].page;
        bool has_answer = files_read_pages(pages->files, first->pid, entries, count);
        for (size_t i = 0; has_answer && i < count; i++)
            judge(pages, &first[i], entries[i]);
        first += count;
    }
    tidy(pages);
}

/* Of two neighbours, one is chosen by their weights to stand for both. */
static void thin(struct held_pages *pages)
{
    for (struct held_page *page = pages->at; page + 1 < pages->at + pages->count; page += 2) {
        uint64_t sum = (uint64_t)page[0].faults + page[1].faults;
        if (page[0].pid != page[1].pid || page[0].is_huge != page[1].is_huge)
            continue;
        bool second = hash_word(page->time_ns, page->page) % sum >= page[0].faults;
        page[second].faults = (uint32_t)LESSER(sum, UINT32_MAX);
        page[!second].faults = 0;
    }
    tidy(pages);
}

void held_pages_add(struct held_pages *pages, const struct record *fault, uint32_t faults, uint16_t row)
{
    if (pages->count == pages->capacity) {
        check(pages);
        if (pages->count > pages->capacity / 4 * 3)
            thin(pages);
    }
    if (pages->count < pages->capacity)
        append(pages, (struct held_page){fault->sample.address / (uint64_t)getpagesize(), fault->time_ns,
                                         fault->pid, faults, .row = row});
}

void held_pages_spread(struct held_pages *pages, uint64_t faults)
{
    uint32_t count = 0;
    while (count < LESSER(pages->count, SPREAD) && !pages->at[pages->count - 1 - count].is_checked)
        count++;
    for (uint32_t i = 0; i < count; i++)
        if (pages->at[pages->count - 1 - i].faults)
            pages->at[pages->count - 1 - i].faults += (uint32_t)((faults + i) / count);
}

void held_pages_forget(struct held_pages *pages, uint32_t pid)
{
    for (struct held_page *page = pages->at; page < pages->at + pages->count; page++)
        if (page->pid == pid)
            page->faults = 0;
    tidy(pages);
}

static uint64_t weight_of(const struct held_page *page)
{
    return page->faults * pages_in(page->is_huge);
}

/* In a flood, faults go unwitnessed. A buffer that is given back and taken again at one address then collects
 * samples of all its lives. So a run of pages may stand for no more than it spans. */
void held_pages_sum(struct held_pages *pages, uint32_t *counts, uint64_t *bytes)
{
    check(pages);
    for (const struct held_page *first = pages->at, *end = first + pages->count, *last; first < end;
         first = last + 1) {
        uint64_t sum = weight_of(first);
        for (last = first;
             last + 1 < end && last[1].pid == first->pid &&
             last[1].page - last->page < RUN_GAPS * GREATER(weight_of(last), weight_of(last + 1));)
            sum += weight_of(++last);
        uint64_t count = (uint64_t)(last - first) + 1;
        uint64_t span = count < RUN_LEAST || !pages->missed_faults
                            ? sum
                            : (last->page - first->page) * count / (count - 1);
        for (const struct held_page *page = first; page <= last; page++) {
            counts[page->row]++;
            bytes[page->row] += weight_of(page) * (LESSER(span, sum) * (uint64_t)getpagesize() / sum);
        }
    }
}
