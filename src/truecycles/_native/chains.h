/* Instruction chains whose cost in core cycles is known, timed in ticks. */
#ifndef TC_CHAINS_H
#define TC_CHAINS_H

#include <stdint.h>

#define TC_ADDS_PER_LOOP 96
#define TC_MULTIPLIES_PER_LOOP 32

/* Each runs `loops` times, at least once, and returns the ticks that took. */
int64_t tc_time_adds(uint64_t loops);       /* dependent register adds: one cycle each */
int64_t tc_time_multiplies(uint64_t loops); /* dependent 32-bit multiplies: 2 to 5 cycles each */
int64_t tc_time_wide(uint64_t loops);       /* independent no-ops: slower beside an SMT sibling; 0 without assembly */

#endif
