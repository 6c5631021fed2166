/* Stands in for elfutils' configure, which wants argp, fts and obstack. libelf itself needs none of them. */
#define HAVE_DECL_MEMPCPY 1
#define HAVE_DECL_MEMRCHR 1
#define HAVE_DECL_POWEROF2 1
#define HAVE_DECL_RAWMEMCHR 0
#define HAVE_DECL_REALLOCARRAY 1
#define HAVE_ERR_H 1
#define HAVE_FALLTHROUGH 1
#define HAVE_GCC_STRUCT 0
#define HAVE_MREMAP 1
#define HAVE_VISIBILITY 1

#include <eu-config.h>

/* Translated messages would link musl's own allocator, which is outside the budget. */
#undef _
#define _(text) (text)
