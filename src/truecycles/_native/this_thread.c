/* The calling thread: who it is, where it runs, and what macOS has counted for it. */
#include "this_thread.h"

#include <errno.h>
#ifndef _WIN32
#include <pthread.h>
#include <stdatomic.h>
#endif
#ifdef __linux__
#include <sched.h>
#endif
#ifdef __APPLE__
#include <dlfcn.h>
#endif

#ifdef _WIN32
tc_owner tc_current_owner(void) { return (tc_owner){GetCurrentThreadId(), 0}; }
#else
static uint64_t forks;

static void count_fork(void) { forks++; }

static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

tc_owner tc_current_owner(void)
{
    static atomic_uintptr_t threads_seen;
    static _Thread_local uintptr_t thread;
    if (!thread)
        thread = atomic_fetch_add(&threads_seen, 1) + 1;
    return (tc_owner){thread, forks};
}
#endif

static PyObject *py_running_cpu(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(args))
{
#if defined(__linux__)
    return PyLong_FromLong(sched_getcpu());
#elif defined(_WIN32)
    return PyLong_FromUnsignedLong(GetCurrentProcessorNumber());
#else
    return PyLong_FromLong(-1);
#endif
}

static PyObject *py_thread_counts(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(args))
{
    errno = ENOSYS;
#ifdef __APPLE__
    /* A private interface, so it is looked up, not linked. Kind 1 is instructions, then cycles. */
    static int (*volatile selfcounts)(int, void *, size_t);
    uint64_t counts[2];
    if (!selfcounts)
        selfcounts = (int (*)(int, void *, size_t))dlsym(RTLD_DEFAULT, "thread_selfcounts");
    if (selfcounts && selfcounts(1, counts, sizeof counts) == 0)
        return tc_tuple_of_words(counts, 2);
#endif
    return PyErr_SetFromErrno(PyExc_OSError);
}

static PyMethodDef functions[] = {
    {"running_cpu", py_running_cpu, METH_NOARGS, "running_cpu()\n--\n\nThis thread's CPU, or -1."},
    {"thread_counts", py_thread_counts, METH_NOARGS,
     "thread_counts()\n--\n\n(instructions, cycles) of this thread, as macOS counts them."},
    {NULL, NULL, 0, NULL},
};

int tc_add_this_thread(PyObject *module)
{
#ifndef _WIN32
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
#endif
    return PyModule_AddFunctions(module, functions);
}
