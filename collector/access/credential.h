/* What a client has shown that it may do. */
#pragma once

#include "common/batch.h"

enum right {
    RIGHT_SEND = 1,
    RIGHT_READ = 2,
    RIGHT_OPERATE = 4,
};

struct credential {
    unsigned rights;                   /* 0 for a client that is not known */
    char device[BATCH_DEVICE_MAX + 1]; /* the one name that it may send as, or "" for any */
    char name[64];                     /* an operator's, for the audit trail */
    char labels[1024];                 /* a JSON object of those that all that it reads or sends has; or "" */
};
