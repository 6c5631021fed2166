/* Does each selected device's books: draws up a ledger of what is stored of each run, and reconciles it. */
#pragma once

#include "collector/model/health.h"
#include "collector/store/roster.h"

struct device_books {
    const char *device;   /* it lasts as long as the roster */
    struct health health; /* without runs if the range holds nothing of the device */
    struct extent extent; /* that the figures are of */
};

struct fleet_books {
    struct device_books *devices; /* by the roster's numbers */
    uint32_t count;
};

struct fleet_books books_read(const struct roster *roster);
void books_free(struct fleet_books *books);

/* Of all devices, together. The caller frees its health. */
struct device_books books_total(const struct fleet_books *books);

/* The devices that the range holds something of, and that pass the test if one is given. */
uint32_t books_count(const struct fleet_books *books, bool (*test)(const struct health *health));
