/* What the scheduler knows about the calling thread. */
#ifndef TC_CPUTIME_H
#define TC_CPUTIME_H

#include <stdint.h>

typedef struct {
    int64_t children_ns; /* CPU time of the children that have ended */
    int64_t waits;       /* times this thread gave up the CPU by choice, or -1 if the OS doesn't say */
    int64_t delay_ns;    /* time it was ready to run but had no CPU, or -1 likewise */
    int64_t faults;      /* its page faults */
    int cpu;             /* the current CPU, or -1 */
} tc_schedule;

/* This thread's CPU time, user and kernel. Some systems advance it only at scheduler ticks. */
int64_t tc_thread_cpu(void);

/* Whether that is in ticks, as on x86 Windows, rather than nanoseconds. */
int tc_thread_cpu_in_ticks(void);

/* The same, and the nanoseconds of the process's other threads. */
int64_t tc_thread_cpu_and_others(int64_t *others_ns);

/* `schedstat` is a descriptor of this thread's file of that name in /proc, or -1. */
tc_schedule tc_read_schedule(int schedstat);

#endif
