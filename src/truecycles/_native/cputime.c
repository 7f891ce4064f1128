/* CPU time and scheduling, by each OS's route. */
#include "core.h"

#include "cputime.h"

#ifdef _WIN32
static int64_t total_ns(FILETIME kernel, FILETIME user)
{
    uint64_t high = (uint64_t)kernel.dwHighDateTime + user.dwHighDateTime;
    return (int64_t)((high << 32) + kernel.dwLowDateTime + user.dwLowDateTime) * 100;
}

static int64_t thread_ns(void)
{
    FILETIME unused, kernel = {0, 0}, user = {0, 0};
    GetThreadTimes(GetCurrentThread(), &unused, &unused, &kernel, &user);
    return total_ns(kernel, user);
}

int tc_thread_cpu_in_ticks(void)
{
#ifdef TC_X86
    ULONG64 ticks = 0;
    return QueryThreadCycleTime(GetCurrentThread(), &ticks) && ticks;
#else
    return 0;
#endif
}

int64_t tc_thread_cpu(void)
{
#ifdef TC_X86
    /* Despite its name this counts TSC ticks, and unlike GetThreadTimes it is fine-grained. */
    ULONG64 ticks = 0;
    if (QueryThreadCycleTime(GetCurrentThread(), &ticks) && ticks)
        return (int64_t)ticks;
#endif
    return thread_ns();
}

int64_t tc_thread_cpu_and_others(int64_t *others_ns)
{
    FILETIME unused, kernel = {0, 0}, user = {0, 0};
    GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user);
    *others_ns = total_ns(kernel, user) - thread_ns();
    return tc_thread_cpu();
}

tc_schedule tc_read_schedule(int schedstat)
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

static int64_t read_ns(clockid_t clock)
{
    struct timespec now = {0, 0};
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int tc_thread_cpu_in_ticks(void) { return 0; }

int64_t tc_thread_cpu(void) { return read_ns(CLOCK_THREAD_CPUTIME_ID); }

int64_t tc_thread_cpu_and_others(int64_t *others_ns)
{
    int64_t process = read_ns(CLOCK_PROCESS_CPUTIME_ID), thread = tc_thread_cpu();
    *others_ns = process - thread;
    return thread;
}

static int64_t timeval_ns(struct timeval time) { return (int64_t)time.tv_sec * 1000000000 + time.tv_usec * 1000; }

tc_schedule tc_read_schedule(int schedstat)
{
    tc_schedule now = {0, -1, -1, 0, -1};
    struct rusage usage;
    if (getrusage(RUSAGE_CHILDREN, &usage) == 0)
        now.children_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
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
