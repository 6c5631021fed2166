/* A flame graph in one file. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "collector/export/listing.h"
#include "collector/export/page_files.h"
#include "collector/export/tree_formats.h"
#include "common/hash.h"

#define NARROWEST 0.5
#define LETTER_WIDTH 7.3

enum {
    WIDTH = 1200,
    ROW = 18,
    TOP = 30,
};

/* No text in it can end the script. */
static void append_script_json(struct buffer *out, const struct buffer *json)
{
    for (size_t i = 0; i < json->size; i++)
        buffer_append(out, json->bytes[i] == '<' ? "\\u003c" : (const char *)&json->bytes[i],
                      json->bytes[i] == '<' ? 6 : 1);
}

void tree_write_html(struct buffer *out, const struct call_tree *tree, struct buffer *notes)
{
    struct buffer json = {0};
    json_t *fields = json_pack("{ss}", "notes", buffer_text(notes));
    buffer_print(&json, "[");
    tree_write_flame(&json, tree);
    buffer_print(&json, ",");
    listing_write_json(&json, fields);
    buffer_print(&json, "]");
    buffer_append(out, page_picture[0], strlen(page_picture[0]));
    append_script_json(out, &json);
    buffer_append(out, page_picture[1], strlen(page_picture[1]));
    json_decref(fields);
    buffer_free(&json);
}

/* At most that many bytes of it. XML has no place for U+FFFE and U+FFFF. */
static void append_text(struct buffer *out, const char *text, size_t most)
{
    struct buffer plain = {0};
    size_t size = LESSER(strlen(text), most);
    while (size && (text[size] & 0xc0) == 0x80)
        size--;
    buffer_escape(&plain, text, size, "");
    for (const char *at = buffer_text(&plain); *at; at++) {
        if (strncmp(at, "\xef\xbf", 2) == 0 && (at[2] & 0xfe) == 0xbe)
            at += 2;
        else if (strchr("<>&", *at))
            buffer_print(out, "&#%d;", *at);
        else
            buffer_append(out, at, 1);
    }
    buffer_free(&plain);
}

/* The page's colours. */
static void append_colour(struct buffer *out, const struct call_tree *tree, struct call_frame frame,
                          const uint64_t weights[SIDES])
{
    static const struct {
        char kind;
        int hue, saturation, lightness;
    } tints[] = {{'p', 220, 12, 84}, {'u', 210, 72, 79}, {'k', 32, 92, 73}, {'b', 148, 52, 66}};
    size_t tint = 0;
    while (tints[tint].kind != *frame.kind)
        tint++;
    if (tree->side_count == 1) {
        buffer_print(out, "hsl(%d,%d%%,%d%%)", tints[tint].hue, tints[tint].saturation,
                     tints[tint].lightness + (int)(hash_bytes(0, frame.name, strlen(frame.name)) % 9) - 4);
        return;
    }
    double after = call_tree_load(tree, SIDE_SELECTION, weights[SIDE_SELECTION]);
    double before = call_tree_load(tree, SIDE_BASE, weights[SIDE_BASE]);
    double strength = fabs(after - before) / GREATER(after, before);
    buffer_print(out, "hsl(%d,%.0f%%,%.0f%%)", after > before ? 4 : 214, LESSER(85, 400 * strength),
                 91 - 23 * strength);
}

struct cell {
    double x;
    double next_x; /* of its next child */
    uint32_t depth;
};

static void append_cell(struct buffer *out, const struct call_tree *tree, uint32_t number,
                        const struct cell *cell, double width)
{
    struct call_frame frame =
        call_tree_frame(tree, ((const struct call_node *)dictionary_key(&tree->nodes, number))->frame);
    unsigned y = TOP + (cell->depth - 1) * ROW;
    buffer_print(out, "<g><title>");
    append_text(out, frame.name, SIZE_MAX);
    buffer_print(out,
                 ": %.2f%%</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" stroke=\"white\" "
                 "stroke-width=\"0.5\" fill=\"",
                 100 * width / WIDTH, cell->x, y, width, ROW);
    append_colour(out, tree, frame, dictionary_value(&tree->nodes, number));
    buffer_print(out, "\"/><text x=\"%.1f\" y=\"%u\">", cell->x + 3, y + ROW - 5);
    append_text(out, frame.name, width > 4 * LETTER_WIDTH ? (size_t)((width - 6) / LETTER_WIDTH) : 0);
    buffer_print(out, "</text></g>\n");
}

/* A child is no wider than its parent, and comes after it. */
static int widest_first(const void *left, const void *right, void *nodes)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    int order =
        ORDER(*(const uint64_t *)dictionary_value(nodes, b), *(const uint64_t *)dictionary_value(nodes, a));
    return order ? order : ORDER(a, b);
}

void tree_write_svg(struct buffer *out, const struct call_tree *tree)
{
    const struct call_side *side = &tree->sides[SIDE_SELECTION];
    uint32_t count = dictionary_count(&tree->nodes);
    uint32_t *order = dictionary_sorted(&tree->nodes, widest_first, (void *)&tree->nodes);
    struct cell *cells = must_allocate(count, sizeof(*cells));
    struct cell root = {0};
    struct buffer body = {0};
    uint32_t depth = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct call_node *node = dictionary_key(&tree->nodes, order[i]);
        struct cell *parent = node->parent == CALL_ROOT ? &root : &cells[node->parent];
        double width = WIDTH * (double)*(const uint64_t *)dictionary_value(&tree->nodes, order[i]) /
                       (double)GREATER(side->weight, 1);
        if (width < NARROWEST)
            break;
        cells[order[i]] = (struct cell){parent->next_x, parent->next_x, parent->depth + 1};
        parent->next_x += width;
        depth = GREATER(depth, parent->depth + 1);
        append_cell(&body, tree, order[i], &cells[order[i]], width);
    }
    buffer_print(out,
                 "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" viewBox=\"0 0 %d %u\" "
                 "font-family=\"monospace\" font-size=\"12\">\n"
                 "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n<text x=\"3\" y=\"19\">%" PRIu64
                 " samples of ",
                 WIDTH, WIDTH, TOP + depth * ROW + 2, side->samples);
    append_text(out, call_tree_event(tree), SIZE_MAX);
    if (side->samples_dropped)
        buffer_print(out, "; %" PRId64 " more were dropped", side->samples_dropped);
    if (tree->is_judged)
        buffer_print(out, "; %+.1f%% against the base (%+.1f%% to %+.1f%%). Red grew, and blue shrank",
                     100 * tree->change.estimate, 100 * tree->change.low, 100 * tree->change.high);
    buffer_print(out, "</text>\n%s</svg>\n", buffer_text(&body));
    buffer_free(&body);
    free(cells);
    free(order);
}
