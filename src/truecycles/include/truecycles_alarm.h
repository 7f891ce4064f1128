/* When the extension and truecycles_main.c take a stack sample, and for how much time it stands. Linux only.
 * Nothing here is public.
 *
 * A signal that arrives during a system call can end it early, whatever SA_RESTART says. So there are three alarms:
 *   TC_ANY_TIME   a timer on the wall clock. It needs no permission, and is for code that never waits.
 *   TC_AT_TICKS   a timer on the thread's CPU clock. Its signal is raised only on the way back to user mode, at the
 *                 scheduler's ticks, which are few.
 *   TC_USER_TIME  a perf event that fires only in user mode, with TC_AT_TICKS to show where the rest goes.
 */
#ifndef TRUECYCLES_ALARM_H
#define TRUECYCLES_ALARM_H

#include "truecycles_probe.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#ifdef __has_include
#if __has_include(<linux/perf_event.h>)
#include <linux/perf_event.h>
#endif
#endif

enum { TC_ANY_TIME, TC_AT_TICKS, TC_USER_TIME };

typedef struct {
    int kind, signal, timer, event;
    volatile sig_atomic_t armed;
    int by_event; /* whether the latest signal was */
    uintptr_t place;
    uint64_t random;
    int64_t period, delay, event_delay, event_set, tick, in_kernel, paused, resumed; /* nanoseconds */
} tc_alarm;

/* The address of the instruction that a signal interrupted, or 0. */
static inline uintptr_t tc_interrupted_at(void *context)
{
#if defined(__x86_64__)
    return (uintptr_t)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
    return (uintptr_t)((ucontext_t *)context)->uc_mcontext.pc;
#else
    return (void)context, 0;
#endif
}

/* It grows by a whole tick for each that finds this thread in the kernel. The clocks are its user and system time,
 * and its user time. */
static inline int64_t tc_kernel_ns(void) { return tc_read_ns((clockid_t)-4) - tc_read_ns((clockid_t)-3); }

#ifdef PERF_EVENT_IOC_PERIOD
/* A stopped event that is to send this thread the signal, or -1. */
static inline int tc_open_user_clock(int number)
{
    struct perf_event_attr clock;
    struct f_owner_ex owner = {F_OWNER_TID, (pid_t)syscall(SYS_gettid)};
    memset(&clock, 0, sizeof clock);
    clock.size = sizeof clock, clock.type = PERF_TYPE_SOFTWARE, clock.config = PERF_COUNT_SW_CPU_CLOCK;
    clock.sample_period = 1000000000, clock.disabled = 1, clock.exclude_kernel = 1, clock.exclude_hv = 1;
    int event = (int)syscall(SYS_perf_event_open, &clock, 0L, -1L, -1L, PERF_FLAG_FD_CLOEXEC);
    if (event < 0 || !(fcntl(event, F_SETOWN_EX, &owner) || fcntl(event, F_SETSIG, number) ||
                       fcntl(event, F_SETFL, O_ASYNC)))
        return event;
    close(event);
    return -1;
}

/* A real-time signal would pile up while it is blocked, so it is asked for one at a time. Another may be merged
 * with the timer's, so it repeats. */
static inline void tc_set_event(tc_alarm *alarm, int64_t delay)
{
    syscall(SYS_ioctl, (long)alarm->event, PERF_EVENT_IOC_PERIOD, &delay);
    if (alarm->signal != SIGURG)
        syscall(SYS_ioctl, (long)alarm->event, PERF_EVENT_IOC_REFRESH, 1L);
    else if (!alarm->by_event)
        syscall(SYS_ioctl, (long)alarm->event, PERF_EVENT_IOC_ENABLE, 0L);
}

static inline void tc_close_event(int event)
{
    syscall(SYS_ioctl, (long)event, PERF_EVENT_IOC_DISABLE, 0L); /* a forked child may keep it open */
    close(event);
}
#else
static inline int tc_open_user_clock(int number) { return (void)number, -1; }
static inline void tc_set_event(tc_alarm *alarm, int64_t delay) { (void)alarm, (void)delay; }
static inline void tc_close_event(int event) { (void)event; }
#endif

/* From 0 to just under `most`, so that samples can't keep step with a loop. */
static inline int64_t tc_random_below(tc_alarm *alarm, int64_t most)
{
    alarm->random = alarm->random * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)((alarm->random >> 16) % (uint64_t)most);
}

static inline int64_t tc_next_delay(tc_alarm *alarm) { return alarm->period / 2 + tc_random_below(alarm, alarm->period); }

/* On the CPU clock, any short delay lasts until the next tick. */
static inline void tc_set_timer(tc_alarm *alarm, int64_t delay)
{
    struct itimerspec once;
    memset(&once, 0, sizeof once);
    alarm->delay = alarm->kind == TC_ANY_TIME ? delay : 1;
    once.it_value.tv_sec = alarm->delay / 1000000000, once.it_value.tv_nsec = alarm->delay % 1000000000;
    syscall(SYS_timer_settime, (long)alarm->timer, 0L, &once, NULL);
}

static inline void tc_mark_time(tc_alarm *alarm)
{
    alarm->resumed = tc_thread_cpu();
    if (alarm->kind == TC_USER_TIME)
        alarm->in_kernel = tc_kernel_ns();
}

/* For the calling thread, once the signal has a handler. Returns 0, or -1 with errno set. */
static inline int tc_start_alarm(tc_alarm *alarm, int kind, int number, int64_t period)
{
    union {
        struct sigevent event;
        struct {
            union sigval value;
            int number, how, thread; /* libraries don't agree on a name for the last */
        } own;
    } target;
    struct timespec tick = {0, 0};
    memset(&target, 0, sizeof target);
    target.own.value.sival_ptr = alarm, target.own.number = number, target.own.how = SIGEV_THREAD_ID;
    target.own.thread = (int)syscall(SYS_gettid);
    long clock = kind == TC_ANY_TIME ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
    if (syscall(SYS_timer_create, clock, &target, &alarm->timer))
        return -1;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    alarm->event = kind == TC_USER_TIME ? tc_open_user_clock(number) : -1;
    alarm->kind = kind == TC_USER_TIME && alarm->event < 0 ? (int)TC_AT_TICKS : kind;
    alarm->signal = number, alarm->by_event = 0, alarm->place = 0;
    alarm->period = period, alarm->event_set = 0, alarm->tick = tick.tv_nsec;
    tc_mark_time(alarm);
    alarm->random ^= (uint64_t)alarm->resumed;
    /* As if it had been running already, so that the start of a batch has its share of samples. */
    int64_t delay = 1 + tc_random_below(alarm, tc_next_delay(alarm));
    alarm->armed = 1;
    tc_set_timer(alarm, delay);
    if (alarm->event >= 0) /* its delay repeats in the kernel, so it must not be tiny */
        tc_set_event(alarm, tc_next_delay(alarm) / 2);
    return 0;
}

/* First in the handler: the nanoseconds for which a sample would stand, which may be 0. For a stranger's signal, -1. */
static inline int64_t tc_alarm_weight(tc_alarm *alarm, const siginfo_t *info, void *context)
{
    int by_timer = info->si_code == SI_TIMER && info->si_value.sival_ptr == alarm;
    if (!alarm->armed || !(by_timer || (info->si_code > 0 && info->si_fd == alarm->event)))
        return -1;
    uintptr_t before = alarm->place;
    alarm->paused = tc_thread_cpu(), alarm->by_event = !by_timer, alarm->place = tc_interrupted_at(context);
    int64_t elapsed = alarm->paused - alarm->resumed;
    if (alarm->by_event) { /* it has come round unheard as often as the thread was in the kernel */
        int64_t late = alarm->paused - alarm->event_set - alarm->event_delay;
        return alarm->event_set ? alarm->event_delay + (late > 0 ? late % alarm->event_delay : 0) : alarm->period;
    }
    if (alarm->kind == TC_USER_TIME) { /* a tick in the return from the last sample is not the code's */
        int64_t in_kernel = tc_kernel_ns() - alarm->in_kernel;
        return in_kernel < 0 || (alarm->place == before && elapsed < alarm->period / 4) ? 0 : in_kernel;
    }
    /* A signal waits for the end of a system call, and then stands for all of it. */
    int64_t least = alarm->kind == TC_AT_TICKS ? alarm->tick : alarm->period;
    int64_t weight = alarm->kind == TC_AT_TICKS ? elapsed : elapsed - alarm->delay + alarm->period;
    return weight > least ? weight : least;
}

/* Whether the latest sample only shows a place at which the thread was in the kernel. */
static inline int tc_was_in_kernel(const tc_alarm *alarm) { return alarm->kind == TC_USER_TIME && !alarm->by_event; }

/* Last in the handler. Returns the nanoseconds that it took. */
static inline int64_t tc_resume_alarm(tc_alarm *alarm)
{
    if (alarm->by_event)
        tc_set_event(alarm, alarm->event_delay = tc_next_delay(alarm));
    else
        tc_set_timer(alarm, tc_next_delay(alarm));
    tc_mark_time(alarm);
    alarm->event_set = alarm->by_event ? alarm->resumed : alarm->event_set;
    return alarm->resumed - alarm->paused;
}

static inline void tc_stop_alarm(tc_alarm *alarm)
{
    alarm->armed = 0;
    if (alarm->event >= 0)
        tc_close_event(alarm->event);
    syscall(SYS_timer_delete, (long)alarm->timer);
}

#endif
