/* Tells threads, and forked processes, apart. */
#ifndef TC_THIS_THREAD_H
#define TC_THIS_THREAD_H

#include "core.h"

/* The thread and process that opened something. Unlike thread and process IDs, never reused. */
typedef struct {
    uint64_t thread, forks;
} tc_owner;

tc_owner tc_current_owner(void);

#endif
