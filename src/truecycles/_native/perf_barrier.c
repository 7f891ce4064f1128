/* Whether this thread may call perf_event_open at all. */
#include "this_thread.h"

#include <errno.h>
#ifdef __linux__
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#endif

#ifdef __linux__
/* The kernel rejects these flags with EINVAL before it looks at anything else. */
static int knock(void) { return syscall(SYS_perf_event_open, NULL, 0, -1, -1, ~0UL) < 0 ? errno : 0; }

/* A seccomp filter may answer with SIGSYS, so a throwaway process knocks first. It is cloned
 * without an exit signal, which hides it from fork handlers, SIGCHLD handlers and wait(). */
static int knocking_kills(void)
{
    int status = 0;
    long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child == 0) {
        struct rlimit no_core = {0, 0};
        setrlimit(RLIMIT_CORE, &no_core);
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
        signal(SIGSYS, SIG_DFL);
        knock();
        _exit(0);
    }
    while (child > 0 && waitpid((pid_t)child, &status, __WALL) < 0 && errno == EINTR) {
    }
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
}
#endif

static PyObject *py_perf_barrier(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(args))
{
#ifdef __linux__
    /* Filters belong to threads, and a forked child often adds its own. */
    static _Thread_local uint64_t tried_at = UINT64_MAX;
    static _Thread_local int kills;
    uint64_t forks = tc_current_owner().forks;
    if (tried_at != forks && prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0) {
        kills = knocking_kills();
        tried_at = forks;
    }
    int error = kills ? EPERM : knock();
    return PyLong_FromLong(error == EINVAL ? 0 : error);
#else
    return PyLong_FromLong(ENOSYS);
#endif
}

static PyMethodDef functions[] = {
    {"perf_barrier", py_perf_barrier, METH_NOARGS,
     "perf_barrier()\n--\n\nThe errno with which perf_event_open is turned away unheard, or 0."},
    {NULL, NULL, 0, NULL},
};

int tc_add_perf_barrier(PyObject *module) { return PyModule_AddFunctions(module, functions); }
