/* Samples the calling thread's Python stack, and the native instruction under it, from an alarm's signal.
 *
 * The signal can arrive while the interpreter's frames are half made. So the handler follows no pointer itself:
 * it asks the kernel for copies, which fails where a load would fault. Python gives the addresses their names.
 */
#include "core.h"

#if defined(__linux__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#include "truecycles_alarm.h"

#include <errno.h>
#include <sys/uio.h>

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
    int busy;
    volatile sig_atomic_t collecting;
    tc_alarm alarm;
    Layout layout;
    Copies copies;
    PyThreadState *thread;
    uint64_t outermost, words[ROOM];
    size_t used, slow_down_at;
    int64_t spent;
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

static void take_sample(int TC_UNUSED(number), siginfo_t *info, void *context)
{
    int saved = errno;
    int64_t weight = run.used + CODES + DEEPEST <= ROOM ? tc_alarm_weight(&run.alarm, info, context) : -1;
    if (weight > 0) {
        uint64_t *sample = run.words + run.used;
        sample[WEIGHT] = (uint64_t)(tc_was_in_kernel(&run.alarm) ? -weight : weight);
        sample[COLLECTING] = (uint64_t)run.collecting;
        sample[NATIVE] = tc_interrupted_at(context);
        run.used += walk(&run.copies, &run.layout, run.thread, run.outermost, sample);
        if (run.used >= run.slow_down_at) { /* so that the buffer lasts for a call of any length */
            run.slow_down_at += (ROOM - run.slow_down_at) / 2;
            run.alarm.period *= 4;
        }
    }
    if (weight >= 0)
        run.spent += tc_resume_alarm(&run.alarm);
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

static PyObject *sample_call(PyObject *function, PyObject *arguments, int kind, int64_t period, int64_t *busy_ns)
{
    struct sigaction old;
    int number = borrow_signal(&old);
    if (!number)
        return PyErr_SetFromErrno(PyExc_OSError);
    PyObject *result = NULL;
    if (tc_start_alarm(&run.alarm, kind, number, period)) {
        PyErr_SetFromErrno(PyExc_OSError);
    } else {
        int64_t started = tc_thread_cpu();
        result = PyObject_Call(function, arguments, NULL);
        run.alarm.armed = 0;
        *busy_ns = tc_thread_cpu() - started - run.spent;
        tc_stop_alarm(&run.alarm);
    }
    return_signal(number, &old);
    return result;
}

static PyObject *py_open_user_clock(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(args))
{
    int event = tc_open_user_clock(SIGURG);
    return event < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(event);
}

static PyObject *py_sample_stacks(PyObject *TC_UNUSED(module), PyObject *args)
{
    PyObject *function, *arguments;
    Layout layout;
    long long period;
    int kind;
    if (!PyArg_ParseTuple(args, "OO!(lllll)Li:sample_stacks", &function, &PyTuple_Type, &arguments,
                          LAYOUT_FIELDS(layout), &period, &kind))
        return NULL;
    if (period < 10000 || period > 100000000 || kind < TC_ANY_TIME || kind > TC_USER_TIME)
        return PyErr_Format(PyExc_ValueError, "the period or the alarm is out of range");
    if (__atomic_exchange_n(&run.busy, 1, __ATOMIC_ACQUIRE))
        return PyErr_Format(PyExc_RuntimeError, "stacks are being sampled already");
    run.layout = layout;
    run.used = 0, run.slow_down_at = ROOM / 2, run.spent = run.collecting = 0;
    run.copies.process = getpid();
    run.thread = PyThreadState_Get();
    run.outermost = current_frame(&run.copies, &layout, run.thread);
    int64_t busy_ns = 0;
    PyObject *result = sample_call(function, arguments, kind, period, &busy_ns), *answer = NULL;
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
     "sample_stacks(function, arguments, layout, period_ns, alarm, /)\n--\n\n"
     "Call function(*arguments). Returns the samples' words, and the call's own nanoseconds on the CPU."},
    {"open_user_clock", py_open_user_clock, METH_NOARGS,
     "open_user_clock()\n--\n\nThe descriptor of a stopped perf event, such as samples in user mode need."},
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
