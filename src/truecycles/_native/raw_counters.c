/* core_cycles(), steady() and variable(). Python picks each route, once for each thread. */
#include "gauge.h"

enum { CORE_CYCLES, STEADY, VARIABLE, COUNTERS };

static const char *const events[COUNTERS] = {"cycles", "mperf", "aperf"};

/* This thread's gauges, borrowed. They live in its state, and so are closed when it ends.
 * Ellipsis stands for one not yet opened, and None for one that this machine lacks. */
static PyObject *thread_gauges(PyObject *module)
{
    PyObject *state = PyThreadState_GetDict();
    if (!state)
        return PyErr_NoMemory();
    PyObject *gauges = PyDict_GetItemWithError(state, module);
    if (gauges || PyErr_Occurred())
        return gauges;
    if (!(gauges = Py_BuildValue("[OOO]", Py_Ellipsis, Py_Ellipsis, Py_Ellipsis)))
        return NULL;
    int status = PyDict_SetItem(state, module, gauges);
    Py_DECREF(gauges);
    return status < 0 ? NULL : gauges;
}

static PyObject *open_gauge(PyObject *gauges, int counter)
{
    PyObject *raw = PyImport_ImportModule("truecycles.counters.raw");
    if (!raw)
        return NULL;
    PyObject *gauge = PyObject_CallMethod(raw, "open_gauge", "s", events[counter]);
    Py_DECREF(raw);
    return !gauge || PyList_SetItem(gauges, counter, gauge) < 0 ? NULL : gauge;
}

static PyObject *read_counter(PyObject *module, int counter)
{
    PyObject *gauges = thread_gauges(module);
    PyObject *gauge = gauges ? PyList_GetItem(gauges, counter) : NULL;
    if (gauge && gauge != Py_None && (!tc_is_gauge(gauge) || tc_gauge_is_inherited(gauge)))
        gauge = open_gauge(gauges, counter);
    if (!gauge)
        return NULL;
    uint64_t total = 0;
    if (gauge != Py_None && tc_is_gauge(gauge)) {
        Py_INCREF(gauge);
        int status = tc_gauge_total(gauge, &total);
        Py_DECREF(gauge);
        if (status < 0 && !PyErr_ExceptionMatches(PyExc_OSError))
            return NULL;
        if (status < 0)
            PyErr_Clear();
    }
    return PyLong_FromUnsignedLongLong(total);
}

#define COUNTER_READ(name, counter, direct)                                                          \
    static PyObject *py_##name(PyObject *module, PyObject *const *TC_UNUSED(args), Py_ssize_t nargs) \
    {                                                                                                \
        if (nargs)                                                                                   \
            return PyErr_Format(PyExc_TypeError, #name "() takes no arguments");                     \
        uint64_t count = direct;                                                                     \
        return count ? PyLong_FromUnsignedLongLong(count) : read_counter(module, counter);           \
    }

COUNTER_READ(core_cycles, CORE_CYCLES, 0)
COUNTER_READ(steady, STEADY, tc_steady())
COUNTER_READ(variable, VARIABLE, tc_variable())

static PyObject *py_rdpru(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(args))
{
    uint64_t pair[2];
    pair[0] = tc_steady();
    pair[1] = tc_variable();
    return tc_tuple_of_words(pair, 2);
}

static PyMethodDef functions[] = {
    {"core_cycles", TC_METHOD(py_core_cycles), METH_FASTCALL,
     "core_cycles()\n--\n\nThis thread's counted core cycles, or 0 where nothing counts them."},
    {"steady", TC_METHOD(py_steady), METH_FASTCALL,
     "steady()\n--\n\nMPERF, which advances at a fixed rate except while idle; or 0.\n\n"
     "sources()['steady'].scope says whether it follows this thread or the current CPU."},
    {"variable", TC_METHOD(py_variable), METH_FASTCALL,
     "variable()\n--\n\nAPERF, which advances with the core clock except while idle; or 0.\n\n"
     "sources()['variable'].scope says whether it follows this thread or the current CPU."},
    {"rdpru", py_rdpru, METH_NOARGS, "rdpru()\n--\n\n(MPERF, APERF) of the current CPU; zeros without RDPRU."},
    {NULL, NULL, 0, NULL},
};

int tc_add_raw_counters(PyObject *module) { return PyModule_AddFunctions(module, functions); }
