/* What the extension and truecycles_main.c both do around a timed batch. Nothing here is public. */
#ifndef TRUECYCLES_PROBE_H
#define TRUECYCLES_PROBE_H

#include "truecycles.h"

/* TC_NO_ASSEMBLY lets any compiler build the chains that MSVC gets. */
#if defined(__GNUC__) && !defined(TC_NO_ASSEMBLY)
#define TC_ASSEMBLY 1
#endif
#ifdef __GNUC__
#define TC_APART static __attribute__((noinline, unused))
#else
#define TC_APART static inline
#endif

/* Chains of instructions whose cost in core cycles is known. Each runs `loops` times, at least once, and returns
 * the ticks that took:
 *   adds        dependent register adds, of one cycle each
 *   multiplies  dependent 32-bit multiplies, of 2 to 5 cycles each
 *   wide        independent no-ops, which are slower beside an SMT sibling; 0 without assembly
 * Operands are registers filled at run time, because some cores fold chains of immediates at rename and would
 * read several times their real clock. */
#define TC_ADDS_PER_LOOP 96
#define TC_MULTIPLIES_PER_LOOP 32
#define TC_FLOAT_ADDS_PER_LOOP 32

#define TC_STRING(value) #value
#define TC_REPEAT(count, instruction) ".rept " TC_STRING(count) "\n" instruction "\n.endr\n"

static volatile uint64_t tc_seed = 0x9E3779B97F4A7C15u;

#if defined(TC_X86) && defined(TC_ASSEMBLY)
#define TC_AGAIN(body) ".p2align 6\n1:\n" body "dec %2\njnz 1b"
#define TC_ADD "add %1, %0"
#define TC_MULTIPLY "imul %k1, %k0"
#define TC_FLOAT_ADD "addsd %1, %0"
#define TC_FLOAT_REGISTER "+x"
#define TC_NOP ".byte 0x0f, 0x1f, 0x00"
#elif defined(TC_ARM) && defined(TC_ASSEMBLY)
#define TC_AGAIN(body) "1:\n" body "subs %2, %2, #1\nb.ne 1b"
#define TC_ADD "add %0, %0, %1"
#define TC_MULTIPLY "mul %w0, %w0, %w1"
#define TC_FLOAT_ADD "fadd %d0, %d0, %d1"
#define TC_FLOAT_REGISTER "+w"
#define TC_NOP "nop"
#endif

#ifdef TC_AGAIN
#define TC_CHAIN(type, constraint, body)                                                                 \
    type x = (type)tc_seed, y = (type)(tc_seed * tc_seed);                                               \
    tc_timer timer;                                                                                      \
    tc_timer_reset(&timer);                                                                              \
    __asm__ __volatile__(TC_AGAIN(body) : constraint(x), constraint(y), "+r"(loops) : : "cc");            \
    return tc_timer_elapsed(&timer);

TC_APART int64_t tc_time_adds(uint64_t loops) { TC_CHAIN(uint64_t, "+r", TC_REPEAT(TC_ADDS_PER_LOOP, TC_ADD)) }
TC_APART int64_t tc_time_multiplies(uint64_t loops) { TC_CHAIN(uint64_t, "+r", TC_REPEAT(TC_MULTIPLIES_PER_LOOP, TC_MULTIPLY)) }
TC_APART int64_t tc_time_wide(uint64_t loops) { TC_CHAIN(uint64_t, "+r", TC_REPEAT(23, TC_NOP)) }
TC_APART int64_t tc_time_float_adds(uint64_t loops)
{
    TC_CHAIN(double, TC_FLOAT_REGISTER, TC_REPEAT(TC_FLOAT_ADDS_PER_LOOP, TC_FLOAT_ADD))
}
#else
/* Without inline assembly: expressions that no compiler can shorten. */
static volatile double tc_sink;
#define TC_TIMES_4(step) step step step step
#define TC_TIMES_16(step) TC_TIMES_4(TC_TIMES_4(step))
#define TC_CHAIN(type, body)                                                                             \
    type x = (type)tc_seed, y = (type)(tc_seed * tc_seed), z = (type)(tc_seed >> 7);                     \
    tc_timer timer;                                                                                      \
    tc_timer_reset(&timer);                                                                              \
    do {                                                                                                 \
        body                                                                                             \
    } while (--loops);                                                                                   \
    tc_sink = (double)x + (double)y + (double)z;                                                         \
    return tc_timer_elapsed(&timer);

TC_APART int64_t tc_time_adds(uint64_t loops)
{
    TC_CHAIN(size_t, TC_TIMES_16(x = (x + y) ^ z; x = (x + y) ^ z; x = (x + y) ^ z;))
}
TC_APART int64_t tc_time_multiplies(uint64_t loops) { TC_CHAIN(uint32_t, TC_TIMES_16(x *= x; x *= x;)) }
/* C cannot ask for an exact number of independent instructions, so nothing is read. */
TC_APART int64_t tc_time_wide(uint64_t loops) { return (void)loops, 0; }
TC_APART int64_t tc_time_float_adds(uint64_t loops) { TC_CHAIN(double, TC_TIMES_16(x += y; x += z;)) }
#endif

typedef struct {
    int64_t adds_before, multiplies_before, adds_after, multiplies_after, wide, one_loop;
} tc_probe;

static inline void tc_probe_before(tc_probe *probe, uint64_t loops)
{
    /* The last batch may have evicted the chains from the instruction cache. */
    tc_time_multiplies(1);
    tc_time_adds(1);
    probe->multiplies_before = tc_time_multiplies(loops);
    probe->one_loop = tc_time_multiplies(1);
    probe->adds_before = tc_time_adds(loops);
    probe->wide = tc_time_wide(2 * loops);
}

static inline void tc_probe_after(tc_probe *probe, uint64_t loops)
{
    probe->wide += tc_time_wide(2 * loops);
    tc_time_multiplies(1);
    tc_time_adds(1);
    probe->adds_after = tc_time_adds(loops);
    probe->multiplies_after = tc_time_multiplies(loops);
}

/* What the scheduler knows about the calling thread:
 *   tc_thread_cpu             its CPU time, user and kernel, which some systems advance only at scheduler ticks
 *   tc_thread_cpu_in_ticks    whether that is in ticks, as on x86 Windows, rather than nanoseconds
 *   tc_thread_cpu_and_others  the same, and the nanoseconds of the process's other threads
 *   tc_read_schedule          the rest. `schedstat` is a descriptor of its file of that name in /proc, or -1. */
typedef struct {
    int64_t children_ns; /* CPU time of the children that have ended */
    int64_t waits;       /* times this thread gave up the CPU by choice, or -1 if the OS doesn't say */
    int64_t delay_ns;    /* time it was ready to run but had no CPU, or -1 likewise */
    int64_t faults;      /* its page faults */
    int cpu;             /* the current CPU, or -1 */
} tc_schedule;

#ifdef _WIN32
static inline int64_t tc_total_ns(FILETIME kernel, FILETIME user)
{
    uint64_t high = (uint64_t)kernel.dwHighDateTime + user.dwHighDateTime;
    return (int64_t)((high << 32) + kernel.dwLowDateTime + user.dwLowDateTime) * 100;
}

static inline int64_t tc_thread_ns(void)
{
    FILETIME unused, kernel = {0, 0}, user = {0, 0};
    GetThreadTimes(GetCurrentThread(), &unused, &unused, &kernel, &user);
    return tc_total_ns(kernel, user);
}

static inline int tc_thread_cpu_in_ticks(void)
{
#ifdef TC_X86
    ULONG64 ticks = 0;
    return QueryThreadCycleTime(GetCurrentThread(), &ticks) && ticks;
#else
    return 0;
#endif
}

static inline int64_t tc_thread_cpu(void)
{
#ifdef TC_X86
    /* Despite its name this counts TSC ticks, and unlike GetThreadTimes it is fine-grained. */
    ULONG64 ticks = 0;
    if (QueryThreadCycleTime(GetCurrentThread(), &ticks) && ticks)
        return (int64_t)ticks;
#endif
    return tc_thread_ns();
}

static inline int64_t tc_thread_cpu_and_others(int64_t *others_ns)
{
    FILETIME unused, kernel = {0, 0}, user = {0, 0};
    GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user);
    *others_ns = tc_total_ns(kernel, user) - tc_thread_ns();
    return tc_thread_cpu();
}

static inline tc_schedule tc_read_schedule(int schedstat)
{
    (void)schedstat;
    tc_schedule now = {0, -1, -1, 0, (int)GetCurrentProcessorNumber()};
    return now;
}
#else
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static inline int64_t tc_read_ns(clockid_t clock)
{
    struct timespec now = {0, 0};
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int tc_thread_cpu_in_ticks(void) { return 0; }

static inline int64_t tc_thread_cpu(void) { return tc_read_ns(CLOCK_THREAD_CPUTIME_ID); }

static inline int64_t tc_thread_cpu_and_others(int64_t *others_ns)
{
    int64_t process = tc_read_ns(CLOCK_PROCESS_CPUTIME_ID), thread = tc_thread_cpu();
    *others_ns = process - thread;
    return thread;
}

static inline int64_t tc_timeval_ns(struct timeval time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_usec * 1000;
}

static inline tc_schedule tc_read_schedule(int schedstat)
{
    tc_schedule now = {0, -1, -1, 0, -1};
    struct rusage usage;
    if (getrusage(RUSAGE_CHILDREN, &usage) == 0)
        now.children_ns = tc_timeval_ns(usage.ru_utime) + tc_timeval_ns(usage.ru_stime);
#ifdef __linux__
    if (getrusage(RUSAGE_THREAD, &usage) == 0) {
        now.waits = usage.ru_nvcsw;
        now.faults = usage.ru_minflt + usage.ru_majflt;
    }
    now.cpu = sched_getcpu();
#endif
    char line[64] = "", *second;
    if (schedstat >= 0 && pread(schedstat, line, sizeof line - 1, 0) > 0 && (second = strchr(line, ' ')))
        now.delay_ns = strtoll(second, NULL, 10);
    return now;
}
#endif

#define TC_CALLGRIND(number) (((uint64_t)'C' << 24 | (uint64_t)'T' << 16) + (number))
#define TC_IS_RUNNING 0x1001
#define TC_DUMP_COUNTS TC_CALLGRIND(0)
#define TC_ZERO_COUNTS TC_CALLGRIND(1)
#define TC_TOGGLE_COUNTING TC_CALLGRIND(2)
#define TC_START_INSTRUMENTING TC_CALLGRIND(4)
#define TC_STOP_INSTRUMENTING TC_CALLGRIND(5)

/* 0 outside Valgrind.
 * A request is a run of rotations that add up to none, and one more instruction that does nothing. A real
 * processor passes over them. Valgrind recognises them, and reads six words from an address in a register.
 */
static inline uint64_t tc_ask_valgrind(uint64_t code)
{
    volatile uint64_t words[6] = {code, 0, 0, 0, 0, 0};
#if defined(TC_ASSEMBLY) && defined(__x86_64__)
    uint64_t answer = 0;
    __asm__ __volatile__("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
                     : "+d"(answer)
                     : "a"(words)
                     : "cc", "memory");
#elif defined(TC_ASSEMBLY) && defined(__aarch64__)
    register uint64_t answer __asm__("x3") = 0;
    register volatile uint64_t *address __asm__("x4") = words;
    __asm__ __volatile__("ror x12, x12, #3\n ror x12, x12, #13\n ror x12, x12, #51\n ror x12, x12, #61\n"
                     "orr x10, x10, x10"
                     : "+r"(answer)
                     : "r"(address)
                     : "cc", "memory");
#else
    uint64_t answer = words[1];
#endif
    return answer;
}

#endif
