/* The web page's files. collector/page/embed.js generates them from its sources and the libraries. */
#pragma once

struct page_file {
    const char *path; /* NULL ends the list */
    const char *content_type;
    const char *text;
};

extern const struct page_file page_files[];

/* Of the page's one inline script, as a content security policy names it. */
extern const char page_import_map_hash[];

/* A flame graph in one file: what stands before its JSON, and after. */
extern const char *const page_picture[2];
