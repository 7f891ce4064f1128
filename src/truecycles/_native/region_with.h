/* The fast way through a with statement. */
#ifndef TC_REGION_WITH_H
#define TC_REGION_WITH_H

#include "tally.h"

/* How every region begins. */
typedef struct {
    PyObject_HEAD
    Tally *tally;
} tc_region_head;

/* Replaces the type's __enter__ and __exit__ with the faster ones that only a with statement sees. */
int tc_speed_up_with(PyObject *region_type);

#endif
