/* GET / and /page/FILE. The files hold no data, so they need no credential: the page asks for one. */
#pragma once

#include "collector/web/exchange.h"

bool page_route_has(const char *path);
void page_route_answer(struct exchange *exchange, const char *path);

/* The headers that keep the page to its own site. */
void page_route_add_headers(struct MHD_Response *response);
