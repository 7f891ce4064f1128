/* Samples the calling thread's Python stack, and the native instruction under it, from a timer's signal.
 *
 * The signal can arrive while the interpreter's frames are half made. So the handler follows no pointer itself:
 * it asks the kernel for copies, which fails where a load would fault. Python gives the addresses their names.
 */
#include "core.h"

#if defined(__linux__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

#define DEEPEST 128
#define LINE_BYTES 1024 /* neighbouring frames come in one copy, and none crosses a page */
#define LINES 8
#define ROOM (1 << 18) /* words */

enum { DEPTH, WEIGHT, COLLECTING, NATIVE, INSTRUCTION, CODES }; /* the words of a sample */

/* Offsets: in the thread's state; in what that points to, if not negative; and three in a frame. */
typedef struct {
    long current, indirect, code, previous, instruction;
} Layout;

typedef struct {
    pid_t process;
    uint64_t address[LINES], words[LINES][LINE_BYTES / 8];
} Copies;

static struct {
    int busy, on_cpu_clock;
    volatile sig_atomic_t armed, collecting;
    timer_t timer;
    Layout layout;
    Copies copies;
    PyThreadState *thread;
    uint64_t outermost, random, words[ROOM];
    size_t used, slow_down_at;
    int64_t period, delay, tick, resumed, spent;
} run;

/* 0 if the address can't be read. */
static uint64_t word_at(Copies *copies, uint64_t address)
{
    uint64_t start = address - address % LINE_BYTES, line = address / LINE_BYTES % LINES;
    if (!start)
        return 0;
    if (copies->address[line] != start) {
        struct iovec to = {copies->words[line], LINE_BYTES}, from = {(void *)start, LINE_BYTES};
        if (syscall(SYS_process_vm_readv, copies->process, &to, 1L, &from, 1L, 0L) != LINE_BYTES)
            return 0;
        copies->address[line] = start;
    }
    return copies->words[line][address % LINE_BYTES / 8];
}

static uint64_t current_frame(Copies *copies, const Layout *layout, PyThreadState *thread)
{
    memset(copies->address, 0, sizeof copies->address);
    uint64_t found = word_at(copies, (uint64_t)thread + (uint64_t)layout->current);
    return layout->indirect < 0 ? found : word_at(copies, found + (uint64_t)layout->indirect);
}

/* Innermost first. Returns the number of words. */
static size_t walk(Copies *copies, const Layout *layout, PyThreadState *thread, uint64_t outermost, uint64_t *sample)
{
    uint64_t frame = current_frame(copies, layout, thread), depth = 0;
    sample[INSTRUCTION] = word_at(copies, frame + (uint64_t)layout->instruction);
    for (; frame && frame != outermost && depth < DEEPEST; depth++) {
        sample[CODES + depth] = word_at(copies, frame + (uint64_t)layout->code) & ~(uint64_t)7; /* less any tag */
        frame = word_at(copies, frame + (uint64_t)layout->previous);
    }
    sample[DEPTH] = depth;
    return CODES + depth;
}

static int64_t cpu_ns(void)
{
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Random, so that samples can't keep step with a loop. */
static int64_t next_delay(void)
{
    run.random = run.random * 6364136223846793005u + 1442695040888963407u;
    return run.period / 2 + (int64_t)((run.random >> 16) % (uint64_t)run.period);
}

/* A timer on the CPU clock fires at the scheduler's next tick. */
static void arm(int64_t delay)
{
    run.delay = run.on_cpu_clock ? 1 : delay;
    struct itimerspec once = {{0, 0}, {run.delay / 1000000000, run.delay % 1000000000}};
    timer_settime(run.timer, 0, &once, NULL);
    run.resumed = cpu_ns();
}

static void take_sample(int TC_UNUSED(number), siginfo_t *info, void *context)
{
    if (!run.armed || info->si_code != SI_TIMER || info->si_value.sival_ptr != &run)
        return;
    int saved = errno;
    int64_t now = cpu_ns(), elapsed = now - run.resumed;
    uint64_t *sample = run.words + run.used;
    /* A signal waits for the end of a system call, and then stands for all of it. */
    int64_t least = run.on_cpu_clock ? run.tick : run.period;
    int64_t weight = run.on_cpu_clock ? elapsed : elapsed - run.delay + run.period;
    sample[WEIGHT] = (uint64_t)(weight > least ? weight : least);
    sample[COLLECTING] = (uint64_t)run.collecting;
#ifdef __x86_64__
    sample[NATIVE] = (uint64_t)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#else
    sample[NATIVE] = ((ucontext_t *)context)->uc_mcontext.pc;
#endif
    run.used += walk(&run.copies, &run.layout, run.thread, run.outermost, sample);
    if (run.used >= run.slow_down_at) { /* so that the buffer lasts for a call of any length */
        run.slow_down_at += (ROOM - run.slow_down_at) / 2;
        run.period *= 4;
    }
    if (run.used + CODES + DEEPEST <= ROOM)
        arm(next_delay());
    else
        run.resumed = now;
    run.spent += run.resumed - now;
    errno = saved;
}

/* One that nobody uses or blocks, or 0. SIGURG comes first, since a stray one does nothing. */
static int borrow_signal(struct sigaction *old)
{
    struct sigaction ours = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = SIGURG; number <= SIGRTMAX; number = number == SIGURG ? SIGRTMIN : number + 1)
        if (!sigismember(&blocked, number) && !sigaction(number, NULL, old) && old->sa_handler == SIG_DFL &&
            !sigaction(number, &ours, NULL))
            return number;
    errno = EBUSY;
    return 0;
}

static void return_signal(int number, const struct sigaction *old)
{
    struct sigaction now, discard_pending = {.sa_handler = SIG_IGN};
    if (!sigaction(number, NULL, &now) && now.sa_sigaction == take_sample) {
        sigaction(number, &discard_pending, NULL);
        sigaction(number, old, NULL);
    }
}

#define LAYOUT_FIELDS(l) &l.current, &l.indirect, &l.code, &l.previous, &l.instruction

static PyObject *sample_call(PyObject *function, PyObject *arguments, int64_t *busy_ns)
{
    static struct itimerspec left; /* a call takes over the last one's delay, so its start has its share of samples */
    struct sigaction old;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_value.sival_ptr = &run};
    event.sigev_notify_thread_id = (pid_t)syscall(SYS_gettid);
    if (!(event.sigev_signo = borrow_signal(&old)))
        return PyErr_SetFromErrno(PyExc_OSError);
    PyObject *result = NULL;
    if (timer_create(run.on_cpu_clock ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &event, &run.timer)) {
        PyErr_SetFromErrno(PyExc_OSError);
    } else {
        run.resumed = cpu_ns();
        run.armed = 1;
        arm(left.it_value.tv_nsec && left.it_value.tv_nsec < 2 * run.period ? left.it_value.tv_nsec : next_delay());
        int64_t started = cpu_ns();
        result = PyObject_Call(function, arguments, NULL);
        run.armed = 0;
        timer_gettime(run.timer, &left);
        *busy_ns = cpu_ns() - started - run.spent;
        timer_delete(run.timer);
    }
    return_signal(event.sigev_signo, &old);
    return result;
}

static PyObject *py_sample_stacks(PyObject *TC_UNUSED(module), PyObject *args)
{
    PyObject *function, *arguments;
    Layout layout;
    long long period;
    int on_cpu_clock;
    if (!PyArg_ParseTuple(args, "OO!(lllll)Lp:sample_stacks", &function, &PyTuple_Type, &arguments,
                          LAYOUT_FIELDS(layout), &period, &on_cpu_clock))
        return NULL;
    if (period < 10000 || period > 100000000)
        return PyErr_Format(PyExc_ValueError, "the period is out of range");
    if (__atomic_exchange_n(&run.busy, 1, __ATOMIC_ACQUIRE))
        return PyErr_Format(PyExc_RuntimeError, "stacks are being sampled already");
    struct timespec tick = {0, 0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    run.tick = tick.tv_nsec, run.period = period, run.on_cpu_clock = on_cpu_clock, run.layout = layout;
    run.used = 0, run.slow_down_at = ROOM / 2, run.spent = run.collecting = 0;
    run.random ^= (uint64_t)cpu_ns();
    run.copies.process = getpid();
    run.thread = PyThreadState_Get();
    run.outermost = current_frame(&run.copies, &layout, run.thread);
    int64_t busy_ns = 0;
    PyObject *result = sample_call(function, arguments, &busy_ns), *answer = NULL;
    if (result)
        answer = Py_BuildValue("NL", PyBytes_FromStringAndSize((char *)run.words, (Py_ssize_t)run.used * 8),
                               (long long)busy_ns);
    __atomic_store_n(&run.busy, 0, __ATOMIC_RELEASE);
    Py_XDECREF(result);
    return answer;
}

static PyObject *py_read_stack(PyObject *TC_UNUSED(module), PyObject *args)
{
    Layout layout;
    if (!PyArg_ParseTuple(args, "(lllll):read_stack", LAYOUT_FIELDS(layout)))
        return NULL;
    Copies copies = {.process = getpid()};
    uint64_t sample[CODES + DEEPEST] = {0};
    if (!word_at(&copies, (uint64_t)&copies.process))
        return PyErr_SetFromErrno(PyExc_OSError);
    size_t words = walk(&copies, &layout, PyThreadState_Get(), 0, sample);
    return PyBytes_FromStringAndSize((char *)sample, (Py_ssize_t)words * 8);
}

static PyObject *py_note_collection(PyObject *TC_UNUSED(module), PyObject *args)
{
    PyObject *phase, *info;
    if (!PyArg_ParseTuple(args, "UO:note_collection", &phase, &info))
        return NULL;
    if (PyThreadState_Get() == run.thread)
        run.collecting = !PyUnicode_CompareWithASCIIString(phase, "start");
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"sample_stacks", py_sample_stacks, METH_VARARGS,
     "sample_stacks(function, arguments, layout, period_ns, on_cpu_clock, /)\n--\n\n"
     "Call function(*arguments). Returns the samples' words, and the call's own nanoseconds on the CPU."},
    {"read_stack", py_read_stack, METH_VARARGS,
     "read_stack(layout, /)\n--\n\nOne sample of the caller's stack, to check a layout with."},
    {"note_collection", py_note_collection, METH_VARARGS,
     "note_collection(phase, info, /)\n--\n\nFor gc.callbacks: marks the samples that fall in a collection."},
    {NULL, NULL, 0, NULL},
};

int tc_add_stacks(PyObject *module) { return PyModule_AddFunctions(module, functions); }
#else
int tc_add_stacks(PyObject *TC_UNUSED(module)) { return 0; }
#endif
