/* How the raw counters read a Gauge. */
#ifndef TC_GAUGE_H
#define TC_GAUGE_H

#include "core.h"

int tc_is_gauge(PyObject *object);

/* Whether a Gauge was filled before a fork, and so counts the parent. */
int tc_gauge_is_inherited(PyObject *gauge);

/* The sum of a Gauge's counts, unscaled. Returns 0, or -1 with an exception set. */
int tc_gauge_total(PyObject *gauge, uint64_t *total);

#endif
