/* One sample: a timed call with a clock probe on each side, and nothing of Python's in between. */
#include "core.h"

#include "meter.h"

typedef struct {
    long long start, ticks, cpu, others_ns;
    uint64_t before[TC_METER_MAX_WORDS], after[TC_METER_MAX_WORDS];
} Timing;

/* Returns the call's result, or NULL with an exception set. */
static PyObject *time_call(PyObject *function, PyObject *arguments, tc_meter *meter, Timing *out)
{
    int64_t others_before, others_after, cpu = tc_thread_cpu_and_others(&others_before);
    if (meter && meter->read(meter, out->before) < 0)
        return NULL;
    tc_timer timer;
    tc_timer_reset(&timer);
    PyObject *result = PyObject_Call(function, arguments, NULL);
    out->ticks = tc_timer_elapsed(&timer);
    if (result && meter && meter->read(meter, out->after) < 0)
        Py_CLEAR(result);
    out->cpu = tc_thread_cpu_and_others(&others_after) - cpu;
    out->others_ns = others_after - others_before;
    out->start = (long long)timer.start;
    return result;
}

static PyObject *differences(const tc_meter *meter, const Timing *timing)
{
    Py_ssize_t words = meter ? (Py_ssize_t)meter->words : 0;
    PyObject *tuple = PyTuple_New(words);
    for (Py_ssize_t i = 0; tuple && i < words; i++) {
        PyObject *word = PyLong_FromLongLong((long long)(timing->after[i] - timing->before[i]));
        if (!word || PyTuple_SetItem(tuple, i, word) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *py_sample(PyObject *TC_UNUSED(module), PyObject *args)
{
    PyObject *function, *arguments, *capsule;
    int probe_loops, scheduled, schedstat;
    if (!PyArg_ParseTuple(args, "OO!iOpi:sample", &function, &PyTuple_Type, &arguments, &probe_loops, &capsule,
                          &scheduled, &schedstat))
        return NULL;
    tc_meter *meter = NULL;
    if (capsule != Py_None && !(meter = PyCapsule_GetPointer(capsule, TC_METER_CAPSULE)))
        return NULL;
    if (meter && meter->words > TC_METER_MAX_WORDS)
        return PyErr_Format(PyExc_ValueError, "too many events");

    Timing timing;
    tc_probe probe = {0, 0, 0, 0, 0, 0};
    tc_schedule first = {0, -1, -1, 0, 0}, last = first;
    uint64_t loops = probe_loops > 0 ? (uint64_t)probe_loops : 0;
    if (scheduled)
        first = tc_read_schedule(schedstat);
    if (loops)
        tc_probe_before(&probe, loops);
    PyObject *result = time_call(function, arguments, meter, &timing);
    if (!result)
        return NULL;
    if (loops)
        tc_probe_after(&probe, loops);
    if (scheduled)
        last = tc_read_schedule(schedstat);
    PyObject *counts = differences(meter, &timing);
    PyObject *both = NULL;
    if (counts)
        both = Py_BuildValue("O(LLLLLLLLLLLLLOO)", result, timing.start, timing.ticks, timing.cpu,
                             (long long)probe.adds_before, (long long)probe.multiplies_before,
                             (long long)probe.adds_after, (long long)probe.multiplies_after,
                             (long long)probe.wide, (long long)probe.one_loop,
                             (long long)(timing.others_ns + last.children_ns - first.children_ns),
                             (long long)(first.waits < 0 ? -1 : last.waits - first.waits),
                             (long long)(first.delay_ns < 0 ? -1 : last.delay_ns - first.delay_ns),
                             (long long)(last.faults - first.faults), first.cpu == last.cpu ? Py_False : Py_True,
                             counts);
    Py_XDECREF(counts);
    Py_DECREF(result);
    return both;
}

#if defined(__GLIBC__) && defined(__LP64__)
#include <malloc.h>

static int gets_own_mapping(size_t size)
{
    void *block = malloc(size);
    int mapped = !block || malloc_usable_size(block) % 16 == 0; /* in the heap, it is 8 more */
    /* Freeing a large mapping is what raises the threshold, so it shrinks first. */
    void *volatile shrunk = block ? realloc(block, 1) : NULL;
    free(shrunk ? shrunk : block);
    if (!mapped)
        malloc_trim(0);
    return mapped;
}

static PyObject *py_mmap_threshold(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(args))
{
    size_t size = 128 << 10;
    malloc_trim(0);
    while (size < 32 << 20 && !gets_own_mapping(2 * size))
        size *= 2;
    for (size_t step = size / 2, finest = size / 32; step >= finest; step /= 2)
        size += gets_own_mapping(size + step) ? 0 : step;
    return PyLong_FromSize_t(size);
}
#else
static PyObject *py_mmap_threshold(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(args))
{
    return PyLong_FromLong(0);
}
#endif

static PyMethodDef functions[] = {
    {"mmap_threshold", py_mmap_threshold, METH_NOARGS,
     "mmap_threshold()\n--\n\nHand glibc's free memory back, and find the size from which it maps a block. Or 0."},
    {"sample", py_sample, METH_VARARGS,
     "sample(function, arguments, probe_loops, meter, scheduled, schedstat, /)\n--\n\n"
     "Time function(*arguments). Returns its result and the fields of a Reading."},
    {NULL, NULL, 0, NULL},
};

int tc_add_sample(PyObject *module)
{
    if (PyModule_AddObjectRef(module, "THREAD_CPU_IN_TICKS", tc_thread_cpu_in_ticks() ? Py_True : Py_False) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
