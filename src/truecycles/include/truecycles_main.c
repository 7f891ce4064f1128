/* truecycles_main.c: the `main` of a program of TC_BENCH blocks. Compile it as C or C++, and link it with them.
 *
 *     program                            lists the benchmarks
 *     program NAME [ITERATIONS [SIZE]]   runs one in a plain loop, for perf or a debugger
 *     truecycles cc program              measures them
 *
 * Under truecycles it is a worker that decides nothing: it rests inside the TC_LOOP, runs each batch that it is
 * told to, and answers with what it read. runners/compiled/process.py is the other end. It never calls malloc
 * between batches, so the heap is the benchmark's alone.
 */
#if defined(__GNUC__) && !defined(__clang__) && !defined(__OPTIMIZE__)
#pragma GCC optimize("O2")
#endif
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef __linux__
#error "truecycles_main.c needs Linux"
#endif

#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unwind.h>

#include "truecycles_alarm.h"
#include "truecycles_bench.h"

/* The argument that starts a worker. Its number changes with the orders, and truecycles looks for it. */
#define WORKER "--truecycles-worker-1"
#define MOST_GROUPS 64
#define MOST_COUNTS 256
#define DEEPEST 64
#define ROOM (1 << 16)
#define LOOP_BYTES 16
#define STACK_BYTES ((rlim_t)120 << 20)
#define BY_HAND_SECONDS 3

enum { TIME, CONTROL, SAMPLE, TRACE_HEAP, COUNT, END, AGAIN, TAKE_COUNTERS };
enum { KIND, ITERATIONS, PAUSES, PROBE_LOOPS, SCHEDULED, PERIOD, ON_CPU_CLOCK, BY_USER_TIME, ORDER_WORDS };
enum { HEAP_BEGIN, HEAP_END, HEAP_PAUSE, HEAP_RESUME };

static struct {
    int orders, answers, schedstat, announced, in_batch, ending;
    int64_t order[ORDER_WORDS];
    tc_probe probe;
    tc_schedule first;
    uint64_t start, paused_at;
    int64_t cpu, others_ns, untimed, pauses;
    volatile sig_atomic_t timing, depth; /* the second of TC_UNTIMED */
    void (*heap)(int, int64_t *);
} run;

/* Messages: a line of JSON each way, with a list of integers. */

static char text[4096];
static size_t written;

static void flush(void)
{
    for (size_t done = 0; done < written;) {
        ssize_t count = write(run.answers, text + done, written - done);
        if (count < 0 && errno != EINTR)
            _exit(1);
        done += count < 0 ? 0 : (size_t)count;
    }
    written = 0;
}

static void put_text(const char *more)
{
    for (; *more; more++) {
        if (written == sizeof text)
            flush();
        text[written++] = *more;
    }
}

static void put(int64_t word)
{
    char digits[24] = "", *first = digits + sizeof digits - 1;
    uint64_t rest = word < 0 ? -(uint64_t)word : (uint64_t)word;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    put_text(word < 0 ? ",-" : ",");
    put_text(first);
}

static void begin_answer(void) { put_text("{\"type\":\"Words\",\"words\":[0"); }

static void end_answer(void)
{
    put_text("]}\n");
    flush();
}

static void fail(const char *message)
{
    fflush(NULL);
    if (!run.answers) {
        fprintf(stderr, "%s\n", message);
        exit(2);
    }
    put_text("{\"type\":\"Failed\",\"message\":\"");
    put_text(message);
    put_text("\"}\n");
    flush();
    _exit(2);
}

static void read_order(void)
{
    char line[512], *at;
    size_t size = 0;
    while (!size || line[size - 1] != '\n') {
        ssize_t count = read(run.orders, line + size, sizeof line - 1 - size);
        if (!count || (count < 0 && errno != EINTR))
            _exit(1); /* the parent has gone */
        size += count < 0 ? 0 : (size_t)count;
    }
    line[size] = 0;
    at = strchr(line, '[');
    for (int word = 0; word < ORDER_WORDS; word++)
        run.order[word] = at && *at != ']' ? strtoll(at + 1, &at, 10) : 0;
}

/* Counters: the parent opens groups of events on this thread, and sends them through standard input. */

static struct {
    int groups[MOST_GROUPS], count;
    size_t words;
    uint64_t sums[MOST_COUNTS];
} counters;

static void take_counters(void)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof counters.groups)];
    } control;
    char byte;
    struct iovec data = {&byte, 1};
    struct msghdr message;
    memset(&message, 0, sizeof message);
    message.msg_iov = &data, message.msg_iovlen = 1;
    message.msg_control = &control, message.msg_controllen = sizeof control;
    if (recvmsg(counters.groups[0], &message, MSG_CMSG_CLOEXEC) != 1 || !message.msg_controllen)
        fail("it could not take its counters");
    counters.count = (int)((control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int));
    memcpy(counters.groups, control.bytes + CMSG_LEN(0), (size_t)counters.count * sizeof(int));
}

/* Adds the running totals to the sums, or takes them off. */
static void read_counters(int sign)
{
    uint64_t reply[1 + MOST_COUNTS];
    counters.words = 0;
    for (int group = 0; group < counters.count; group++) {
        ssize_t size = read(counters.groups[group], reply, (1 + MOST_COUNTS - counters.words) * 8);
        if (size <= 0)
            fail("its counters could not be read");
        for (ssize_t word = 1; word < size / 8; word++)
            counters.sums[counters.words++] += (uint64_t)sign * reply[word];
    }
}

/* Stack samples: each is its weight, negated for a tick in the kernel, its depth, and then addresses from the innermost out. */

static struct {
    tc_alarm alarm;
    volatile sig_atomic_t unwinding;
    sigjmp_buf escape;
    struct sigaction on_fault; /* the program's own */
    size_t used, slow_down_at;
    int64_t spent, words[ROOM];
} stacks;

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *own)
{
    int64_t *sample = (int64_t *)own;
    int interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
    if (address && (interrupted || sample[1])) /* the frames before are the handler's */
        sample[2 + sample[1]++] = (int64_t)address;
    return sample[1] < DEEPEST ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Hand-written assembly, even in libc, may have unwinding tables that lead astray. */
static void unwind(int64_t *sample)
{
    stacks.unwinding = 1;
    if (!sigsetjmp(stacks.escape, 0))
        _Unwind_Backtrace(add_frame, sample);
    stacks.unwinding = 0;
}

static void on_fault(int number)
{
    if (stacks.unwinding && syscall(SYS_gettid) == getpid())
        siglongjmp(stacks.escape, 1);
    sigaction(number, &stacks.on_fault, NULL); /* and the fault comes again */
}

static void take_sample(int number, siginfo_t *info, void *context)
{
    int saved = errno;
    (void)number;
    int64_t weight = stacks.used + 2 + DEEPEST <= ROOM ? tc_alarm_weight(&stacks.alarm, info, context) : -1;
    int counts = run.timing && !run.depth;
    if (weight > 0 && counts) {
        int64_t *sample = stacks.words + stacks.used;
        sample[0] = tc_was_in_kernel(&stacks.alarm) ? -weight : weight, sample[1] = 0;
        unwind(sample);
        stacks.used += 2 + (size_t)sample[1];
        if (stacks.used >= stacks.slow_down_at) { /* so that the room lasts for a batch of any length */
            stacks.slow_down_at += (ROOM - stacks.slow_down_at) / 2;
            stacks.alarm.period *= 4;
        }
    }
    if (weight >= 0)
        stacks.spent += tc_resume_alarm(&stacks.alarm) * counts;
    errno = saved;
}

static void begin_samples(void)
{
    struct sigaction action;
    int number = SIGRTMAX - 3;
    int kind = run.order[ON_CPU_CLOCK] ? TC_AT_TICKS : run.order[BY_USER_TIME] ? TC_USER_TIME : TC_ANY_TIME;
    int64_t unused[2 + DEEPEST] = {0};
    _Unwind_Backtrace(add_frame, unused); /* its first call is not safe in a handler */
    memset(&action, 0, sizeof action);
    action.sa_handler = on_fault, action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, &stacks.on_fault);
    action.sa_sigaction = take_sample, action.sa_flags = SA_SIGINFO | SA_RESTART;
    stacks.used = 0, stacks.slow_down_at = ROOM / 2, stacks.spent = 0;
    if (sigaction(number, &action, NULL) || tc_start_alarm(&stacks.alarm, kind, number, run.order[PERIOD]))
        fail("it could not have a timer for its samples");
}

static void end_samples(void)
{
    tc_stop_alarm(&stacks.alarm);
    sigaction(SIGSEGV, &stacks.on_fault, NULL);
}

/* A batch. */

static void pause_timing(void)
{
    uint64_t now = tc_ticks_ordered();
    if (run.depth++ || !run.in_batch)
        return;
    run.paused_at = now, run.pauses++;
    if (run.order[KIND] == COUNT)
        tc_ask_valgrind(TC_TOGGLE_COUNTING);
    else if (run.order[KIND] == TRACE_HEAP)
        run.heap(HEAP_PAUSE, NULL);
    else if (counters.count)
        read_counters(1);
}

static void resume_timing(void)
{
    if (run.depth > 1 || !run.in_batch) {
        run.depth--;
        return;
    }
    if (run.order[KIND] == COUNT)
        tc_ask_valgrind(TC_TOGGLE_COUNTING);
    else if (run.order[KIND] == TRACE_HEAP)
        run.heap(HEAP_RESUME, NULL);
    else if (counters.count)
        read_counters(-1);
    run.depth = 0;
    run.untimed += (int64_t)(tc_ticks_ordered() - run.paused_at);
}

static void no_heap(int what, int64_t *figures) { (void)what, (void)figures; }

static void begin_batch(void)
{
    const int64_t *order = run.order;
    memset(&run.probe, 0, sizeof run.probe);
    memset(counters.sums, 0, counters.words * sizeof *counters.sums);
    run.untimed = run.pauses = 0, run.in_batch = 1;
    if (order[SCHEDULED])
        run.first = tc_read_schedule(run.schedstat);
    if (order[PROBE_LOOPS])
        tc_probe_before(&run.probe, (uint64_t)order[PROBE_LOOPS]);
    if (order[KIND] == SAMPLE)
        begin_samples();
    if (order[KIND] == TRACE_HEAP)
        run.heap(HEAP_BEGIN, NULL);
    run.cpu = tc_thread_cpu_and_others(&run.others_ns);
    read_counters(-1);
    if (order[KIND] == COUNT) {
        tc_ask_valgrind(TC_START_INSTRUMENTING);
        tc_ask_valgrind(TC_ZERO_COUNTS);
    }
    run.timing = 1;
    run.start = tc_ticks_ordered();
}

/* Its answer is a `Reading`, the untimed ticks and sections, the number of counts, those, and the rest. */
static void end_batch(uint64_t end)
{
    const int64_t *order = run.order;
    tc_schedule unknown = {0, -1, -1, 0, 0}, first = order[SCHEDULED] ? run.first : unknown;
    int64_t others_ns, heap[3] = {0, 0, 0};
    run.timing = 0;
    if (order[KIND] == COUNT)
        tc_ask_valgrind(TC_DUMP_COUNTS);
    read_counters(1);
    int64_t cpu = tc_thread_cpu_and_others(&others_ns) - run.cpu;
    run.in_batch = 0;
    if (order[KIND] == TRACE_HEAP)
        run.heap(HEAP_END, heap);
    if (order[KIND] == SAMPLE)
        end_samples();
    if (order[PROBE_LOOPS])
        tc_probe_after(&run.probe, (uint64_t)order[PROBE_LOOPS]);
    tc_schedule last = order[SCHEDULED] ? tc_read_schedule(run.schedstat) : unknown;
    const tc_probe *probe = &run.probe;
    const int64_t words[] = {
        (int64_t)run.start, (int64_t)(end - run.start), cpu,
        probe->adds_before, probe->multiplies_before, probe->adds_after, probe->multiplies_after,
        probe->wide, probe->one_loop, others_ns - run.others_ns + last.children_ns - first.children_ns,
        first.waits < 0 ? -1 : last.waits - first.waits, first.delay_ns < 0 ? -1 : last.delay_ns - first.delay_ns,
        last.faults - first.faults, first.cpu != last.cpu, run.untimed, run.pauses, (int64_t)counters.words,
    };
    begin_answer();
    for (size_t word = 0; word < sizeof words / sizeof *words; word++)
        put(words[word]);
    for (size_t word = 0; word < counters.words; word++)
        put((int64_t)counters.sums[word]);
    for (size_t word = 0; order[KIND] == TRACE_HEAP && word < 3; word++)
        put(heap[word]);
    if (order[KIND] == SAMPLE)
        put(stacks.spent);
    for (size_t word = 0; order[KIND] == SAMPLE && word < stacks.used; word++)
        put(stacks.words[word]);
    end_answer();
}

/* Once the set-up is over: whether it read its size, its items' bits, and the code of each copy of its loop. */
static void announce(int loop)
{
    int64_t words[LOOP_BYTES / 8];
    run.announced = 1;
    begin_answer();
    put((int64_t)tc__harness.size_was_read);
    memcpy(words, &tc__harness.items, 8);
    put(words[0]);
    for (const int32_t *mark = tc__harness.first_mark; mark < tc__harness.last_mark; mark += 2) {
        if (mark[1] == loop) {
            memcpy(words, (const void *)((uintptr_t)mark + (uintptr_t)(intptr_t)mark[0]), LOOP_BYTES);
            put(words[0]);
            put(words[1]);
        }
    }
    end_answer();
}

#define LEFT_EARLY "it left its TC_LOOP early, by break, return or goto"
#define SECOND_LOOP "it runs a second TC_LOOP: give each loop a TC_BENCH of its own"

static uint64_t next_batch(uint64_t left, int loop)
{
    uint64_t end = tc_ticks_ordered();
    if (left || run.ending)
        fail(left ? LEFT_EARLY : SECOND_LOOP);
    if (run.in_batch)
        end_batch(end);
    else
        announce(loop);
    for (;;) {
        read_order();
        int64_t kind = run.order[KIND];
        uint64_t iterations = (uint64_t)run.order[ITERATIONS];
        if (kind == END || kind == AGAIN) {
            run.ending = 1;
            return 0;
        }
        if (kind == TAKE_COUNTERS)
            take_counters();
        begin_batch();
        if (kind == CONTROL)
            tc_time_multiplies(iterations);
        else if (iterations)
            return iterations;
        else if (kind == TRACE_HEAP) { /* to see whether the tracer is in malloc's place */
            void *volatile block = malloc(1);
            free(block);
        }
        for (int64_t pauses = run.order[PAUSES]; pauses > 0; pauses--) {
            tc__harness.pause();
            tc__harness.resume();
        }
        end_batch(tc_ticks_ordered());
    }
}

static void limit(int resource, rlim_t wanted)
{
    struct rlimit limits;
    if (!getrlimit((__typeof__(RLIMIT_CORE))resource, &limits) && (!wanted || limits.rlim_cur < wanted)) {
        limits.rlim_cur = wanted < limits.rlim_max ? wanted : limits.rlim_max;
        setrlimit((__typeof__(RLIMIT_CORE))resource, &limits);
    }
}

static void check_end(void)
{
    if (!run.ending)
        fail(run.announced ? LEFT_EARLY : "it ended without reaching a TC_LOOP");
}

/* The first order is the size, and by how much to shift the stack. */
static void serve(void (*benchmark)(void), char **descriptors)
{
    const char *tracer = getenv("TRUECYCLES_HEAP");
    uintptr_t address = tracer ? (uintptr_t)strtoull(tracer, NULL, 16) : 0;
    run.heap = address ? (void (*)(int, int64_t *))address : no_heap;
    run.orders = atoi(descriptors[0]), run.answers = atoi(descriptors[1]);
    fcntl(run.orders, F_SETFD, FD_CLOEXEC);
    fcntl(run.answers, F_SETFD, FD_CLOEXEC);
    counters.groups[0] = fcntl(0, F_DUPFD_CLOEXEC, 3);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
    run.schedstat = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    limit(RLIMIT_CORE, 0);
    tc__harness.next_batch = next_batch;
    read_order();
    tc__harness.size = (uint64_t)run.order[0];
    void *shift = alloca((size_t)run.order[1] + 1);
    tc_keep(shift);
    do {
        run.announced = run.ending = 0;
        benchmark();
        check_end();
    } while (run.order[KIND] == AGAIN);
    fflush(NULL);
    begin_answer();
    end_answer();
}

/* By hand. */

static struct {
    uint64_t wanted, made, began, nanoseconds;
} plain;

static uint64_t next_plain_batch(uint64_t left, int loop)
{
    (void)loop;
    if (left || run.ending)
        fail(left ? LEFT_EARLY : SECOND_LOOP);
    plain.began = run.announced ? plain.began : tc_monotonic_ns();
    run.start = run.announced ? run.start : tc_ticks();
    run.announced = run.in_batch = 1;
    plain.nanoseconds = tc_monotonic_ns() - plain.began;
    uint64_t batch = plain.wanted ? plain.wanted - plain.made : 1 + plain.made / 8;
    if (!plain.wanted && (plain.nanoseconds / 1000000000 >= BY_HAND_SECONDS || plain.made >> 60))
        batch = 0;
    if (!batch) {
        double share = 1 - (double)run.untimed / (double)(tc_ticks() - run.start + 1);
        run.ending = 1, run.in_batch = 0;
        printf("%llu iterations, %.4g ns each\n", (unsigned long long)plain.made,
               share * (double)plain.nanoseconds / (double)plain.made);
    }
    plain.made += batch;
    return batch;
}

static uint64_t count_in(const char *word)
{
    char *end;
    uint64_t count = strtoull(word, &end, 10);
    if (!count || *end || *word == '-')
        fail("ITERATIONS and SIZE are whole numbers from 1");
    return count;
}

static const char *name_of(const struct tc__benchmark *benchmark) { return strrchr(benchmark->about, ' ') + 1; }

static void list(const struct tc__benchmark *benchmark)
{
    if (benchmark) {
        list(benchmark->next);
        puts(name_of(benchmark));
    }
}

#if defined(TC_MAIN) && defined(__cplusplus)
extern "C"
#endif
#ifndef TC_MAIN
#define TC_MAIN main
#endif
int TC_MAIN(int count, char **words)
{
    int is_worker = count == 5 && !strcmp(words[1], WORKER);
    const struct tc__benchmark *benchmark = tc__harness.benchmarks;
    if (count < 2) {
        list(benchmark);
        return 0;
    }
    while (benchmark && strcmp(name_of(benchmark), words[1 + is_worker]))
        benchmark = benchmark->next;
    if (!benchmark || (!is_worker && count > 4)) {
        fprintf(stderr, "usage: %s [NAME [ITERATIONS [SIZE]]]\nWith no NAME, it lists them.\n", words[0]);
        return 2;
    }
    tc_features();
    limit(RLIMIT_STACK, STACK_BYTES);
    tc__harness.pause = pause_timing, tc__harness.resume = resume_timing;
    if (is_worker) {
        serve(benchmark->function, words + 3);
        return 0;
    }
    plain.wanted = count > 2 ? count_in(words[2]) : 0;
    tc__harness.size = count > 3 ? count_in(words[3]) : 0;
    tc__harness.next_batch = next_plain_batch;
    benchmark->function();
    check_end();
    return 0;
}
