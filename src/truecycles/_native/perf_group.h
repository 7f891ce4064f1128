/* How a gauge reads a PerfGroup. */
#ifndef TC_PERF_GROUP_H
#define TC_PERF_GROUP_H

#include "this_thread.h"

/* A channel's reading is its time enabled, its time running, then one word for each event. */
enum { TC_ENABLED, TC_RUNNING, TC_FIRST_COUNT };

int tc_is_perf_group(PyObject *object);

/* Fills out[words] from a PerfGroup. Returns 0, or -1 with an exception set. */
int tc_read_perf_group(PyObject *group, tc_owner reader, uint64_t *out, size_t words);

#endif
