#include "collector/salvage/rows.h"

#include "collector/sqlite/nodes.h"

/* A file that can be vacuumed step by step has the roots of its tables and indexes first. */
enum {
    FIRST_ROOT = 3,
    LAST_ROOT = 18,
};

struct shape {
    const char *table;
    bool has_rowid;
    int version;       /* 0 if the table is the same in all */
    const char *types; /* i, t or b for each column, in capitals if it may be null; # for the rowid */
};

static const struct shape shapes[] = {
    {"runs", true, 1, "#tbTiiiiiiIi"},
    {"runs", true, 2, "#tbiiiIit"},
    {"run_events", false, 1, "it"},
    {"spells", false, 2, "iiiiiiiit"},
    {"bodies", true, 0, "#b"},
    {"nodes", false, 0, "iiiiiiiiiiiIiiiiIi"},
    {"nodes", false, 2, "iiiiiiiiiiiIiiiiIiiB"},
    {"tables", true, 0, "#biiiiiiiiIiii"},
    {"chunks", true, 0, "iib"},
    {"uses", false, 0, "iii"},
};

static bool has_type(const struct raw_value *value, char type)
{
    static const char *const letters[] = {
        [SQLITE_NULL] = "#ITB", [SQLITE_INTEGER] = "iI", [SQLITE_TEXT] = "tT", [SQLITE_BLOB] = "bB"};
    return strchr(letters[value->type], type);
}

static const struct shape *shape_of(const struct raw_row *row)
{
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        bool fits = shape->has_rowid == row->has_rowid && strlen(shape->types) == row->count;
        for (size_t i = 0; fits && i < row->count; i++)
            fits = has_type(&row->values[i], shape->types[i]);
        /* The index of `chunks` has three numbers too. */
        if (fits && (strcmp(shape->table, "uses") != 0 || row->values[2].number % USE_UNIT_NS == 0))
            return shape;
    }
    return NULL;
}

static void visit_rows(struct raw_file *file, raw_row_visitor *visit, void *context)
{
    for (uint32_t root = FIRST_ROOT; root <= LESSER(LAST_ROOT, file->page_count); root++)
        raw_rows(file, root, visit, context);
}

static void note_version(void *context, const struct raw_row *row)
{
    int *version = context;
    const struct shape *shape = shape_of(row);
    if (shape)
        *version = GREATER(*version, GREATER(shape->version, 1));
}

int rows_find_version(struct raw_file file)
{
    int version = 0;
    visit_rows(&file, note_version, &version);
    return version;
}

struct copier {
    struct raw_file *file;
    struct database *target;
    struct buffer inserts[COUNT_OF(shapes)];
};

static const char *insert_for(struct copier *copier, const struct shape *shape)
{
    struct buffer *sql = &copier->inserts[shape - shapes];
    if (sql->size)
        return buffer_text(sql);
    sqlite3_stmt *names =
        database_query(copier->target, "SELECT group_concat(name) FROM pragma_table_info(?) WHERE cid < ?",
                       "ti", shape->table, (int64_t)strlen(shape->types));
    buffer_print(sql, "INSERT OR IGNORE INTO %s (%s) VALUES (?", shape->table,
                 database_row(copier->target, names) ? (const char *)sqlite3_column_text(names, 0) : "");
    sqlite3_reset(names);
    for (size_t i = 1; shape->types[i]; i++)
        buffer_print(sql, ", ?");
    buffer_print(sql, ")");
    return buffer_text(sql);
}

static void bind(sqlite3_stmt *insert, int column, const struct raw_value *value)
{
    if (value->type == SQLITE_INTEGER)
        sqlite3_bind_int64(insert, column, value->number);
    else if (value->type == SQLITE_TEXT)
        sqlite3_bind_text(insert, column, (const char *)value->bytes.data, (int)value->bytes.len,
                          SQLITE_STATIC);
    else if (value->type == SQLITE_BLOB)
        sqlite3_bind_blob(insert, column, value->bytes.data, (int)value->bytes.len, SQLITE_STATIC);
    else
        sqlite3_bind_null(insert, column);
}

static void copy_row(void *context, const struct raw_row *row)
{
    struct copier *copier = context;
    const struct shape *shape = shape_of(row);
    if (!shape)
        return;
    if (shape->types[row->count - 1] == 'b' && !body_is_sound(row->values[row->count - 1].bytes)) {
        copier->file->damaged_pages++;
        return;
    }
    sqlite3_stmt *insert = database_query(copier->target, insert_for(copier, shape), "");
    const struct raw_value rowid = {SQLITE_INTEGER, .number = row->rowid};
    for (size_t i = 0; insert && i < row->count; i++)
        bind(insert, (int)i + 1, shape->types[i] == '#' ? &rowid : &row->values[i]);
    database_change(copier->target, insert);
}

void rows_copy(struct raw_file *file, struct database *target)
{
    struct copier copier = {.file = file, .target = target};
    visit_rows(file, copy_row, &copier);
    database_forget_statements(target);
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        buffer_free(&copier.inserts[i]);
}
