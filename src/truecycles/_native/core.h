/* Shared by every file of the extension. */
#ifndef TC_CORE_H
#define TC_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "truecycles_probe.h"

/* One wheel serves every version, whichever one's headers built it, and newer headers forget 3.11 in two ways.
 * From 3.12 these macros take no reference, as only immortal singletons allow (CPython gh-134989).
 * From 3.13 PY_SSIZE_T_CLEAN does nothing, so 3.11 would refuse a format with a # in it: use none. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#undef Py_RETURN_NOTIMPLEMENTED
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_TRUE return Py_NewRef(Py_True)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)
#define Py_RETURN_NOTIMPLEMENTED return Py_NewRef(Py_NotImplemented)

#define TC_UNUSED(name) Py_UNUSED(name)
#define TC_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Guards an object's fields on free-threaded builds; elsewhere the GIL does. */
#ifdef Py_GIL_DISABLED
#define TC_LOCK(object) Py_BEGIN_CRITICAL_SECTION(object);
#define TC_UNLOCK() Py_END_CRITICAL_SECTION();
#else
#define TC_LOCK(object) {
#define TC_UNLOCK() }
#endif

/* Defines py_NAME, which returns READ as an int. METH_FASTCALL is the convention that the
 * interpreter specialises for module functions; METH_NOARGS costs half as much again. */
#define TC_RAW_READ(name, read)                                                                      \
    static PyObject *py_##name(PyObject *TC_UNUSED(module), PyObject *const *TC_UNUSED(args),        \
                               Py_ssize_t nargs)                                                     \
    {                                                                                                \
        if (nargs)                                                                                   \
            return PyErr_Format(PyExc_TypeError, #name "() takes no arguments");                     \
        return PyLong_FromUnsignedLongLong(read);                                                    \
    }

/* Creates the heap type and adds it to the module. Returns 0, or -1 with an exception set. */
int tc_add_type(PyObject *module, PyType_Spec *spec);

PyObject *tc_tuple_of_words(const uint64_t *words, size_t count);

/* Each file adds its own names to the module. */
int tc_add_ticks(PyObject *module);
int tc_add_timer(PyObject *module);
int tc_add_cpuid(PyObject *module);
int tc_add_chains(PyObject *module);
int tc_add_kernels(PyObject *module);
int tc_add_sample(PyObject *module);
int tc_add_calls(PyObject *module);
int tc_add_stacks(PyObject *module);
int tc_add_simulator(PyObject *module);
int tc_add_resizes(PyObject *module);
int tc_add_record(PyObject *module);
int tc_add_enabled(PyObject *module);
int tc_add_this_thread(PyObject *module);
int tc_add_perf_barrier(PyObject *module);
int tc_add_perf_group(PyObject *module);
int tc_add_gauge(PyObject *module);
int tc_add_raw_counters(PyObject *module);
int tc_add_region(PyObject *module);

#endif
