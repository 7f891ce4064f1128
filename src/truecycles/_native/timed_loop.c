/* Runs a TC_BENCH function on a stack of its own, where it rests inside its TC_LOOP between batches.
 * So its set-up runs once, and its locals live on. A process runs one at a time. */
#include "core.h"

#ifdef __GLIBC__
#include <sys/mman.h>
#include <ucontext.h>

#define STACK_BYTES ((size_t)256 << 20)
#define GUARD_BYTES ((size_t)1 << 20)

static struct {
    ucontext_t harness, benchmark;
    char *stack;
    uint64_t batch, left;
    int loop, resting, ending;
} run;

static uint64_t next_batch(uint64_t left, int loop)
{
    run.left = left;
    run.loop = loop;
    do {
        run.resting = 1;
        swapcontext(&run.benchmark, &run.harness);
    } while (!run.batch && !run.ending);
    return run.batch;
}

static void resume(uint64_t batch, int ending)
{
    run.batch = batch;
    run.ending = ending;
    run.resting = 0;
    swapcontext(&run.harness, &run.benchmark);
}

static PyObject *py_start_loop(PyObject *TC_UNUSED(module), PyObject *args)
{
    unsigned long long function;
    unsigned short shift;
    if (!PyArg_ParseTuple(args, "KH:start_loop", &function, &shift))
        return NULL;
    if (!function)
        return PyErr_Format(PyExc_ValueError, "a null function");
    if (!run.stack) {
        char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE) < 0)
            return PyErr_SetFromErrno(PyExc_OSError);
        run.stack = stack;
    }
    if (getcontext(&run.benchmark) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    run.benchmark.uc_stack.ss_sp = run.stack;
    run.benchmark.uc_stack.ss_size = STACK_BYTES - shift;
    run.benchmark.uc_link = &run.harness;
    makecontext(&run.benchmark, (void (*)(void))(uintptr_t)function, 0);
    resume(0, 0);
    return PyLong_FromLong(run.resting ? run.loop : -1);
}

static PyObject *py_run_loop(PyObject *TC_UNUSED(module), PyObject *count)
{
    uint64_t batch = PyLong_AsUnsignedLongLong(count);
    if (PyErr_Occurred())
        return NULL;
    if (run.resting)
        resume(batch, 0);
    if (!run.resting || run.left)
        return PyErr_Format(PyExc_RuntimeError, "it left its TC_LOOP early, by break, return or goto");
    Py_RETURN_NONE;
}

static PyObject *py_end_loop(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(args))
{
    if (run.resting)
        resume(0, 1);
    int ended = !run.resting;
    run.resting = 0;
    return PyBool_FromLong(ended);
}

static PyMethodDef functions[] = {
    {"start_loop", py_start_loop, METH_VARARGS,
     "start_loop(address, stack_shift, /)\n--\n\n"
     "Run a benchmark's set-up. Returns the number of the loop that it rests in, or -1 if it has ended."},
    {"run_loop", py_run_loop, METH_O, "run_loop(count, /)\n--\n\nRun that many iterations, holding the GIL."},
    {"end_loop", py_end_loop, METH_NOARGS,
     "end_loop()\n--\n\nRun what follows the loop. False if that came to another loop."},
    {NULL, NULL, 0, NULL},
};

int tc_add_timed_loop(PyObject *module)
{
    PyObject *address = PyLong_FromVoidPtr((void *)next_batch);
    int status = address ? PyModule_AddObjectRef(module, "NEXT_BATCH", address) : -1;
    Py_XDECREF(address);
    return status < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
#else
int tc_add_timed_loop(PyObject *TC_UNUSED(module)) { return 0; }
#endif
