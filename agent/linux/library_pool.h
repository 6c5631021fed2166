/* malloc and its kin, for the libraries that the agent links. The shipped agent is linked with --wrap, so
 * every allocation comes from this capped pool and fails when it is full. */
#pragma once

#define LIBRARY_POOL_BYTES (80 * 1024)
