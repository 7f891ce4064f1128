/* The clock probe's chains, for calibration and as a control. */
#include "core.h"

static PyObject *py_time_chains(PyObject *TC_UNUSED(module), PyObject *args)
{
    int loops;
    if (!PyArg_ParseTuple(args, "i:time_chains", &loops))
        return NULL;
    if (loops < 1)
        return PyErr_Format(PyExc_ValueError, "loops must be at least 1");
    long long adds = tc_time_adds((uint64_t)loops);
    long long multiplies = tc_time_multiplies((uint64_t)loops);
    return Py_BuildValue("LLL", adds, multiplies, (long long)tc_time_float_adds((uint64_t)loops));
}

static void multiply_chain(uint64_t loops)
{
    if (loops)
        tc_time_multiplies(loops);
}

static PyMethodDef functions[] = {
    {"time_chains", py_time_chains, METH_VARARGS,
     "time_chains(loops, /)\n--\n\nTicks for that many loops of adds, multiplies and floating-point adds."},
    {NULL, NULL, 0, NULL},
};

int tc_add_chains(PyObject *module)
{
    PyObject *address = PyLong_FromVoidPtr((void *)multiply_chain);
    int status = PyModule_AddObjectRef(module, "MULTIPLY_CHAIN", address);
    Py_XDECREF(address);
    if (status < 0 || PyModule_AddIntConstant(module, "ADDS_PER_LOOP", TC_ADDS_PER_LOOP) < 0 ||
        PyModule_AddIntConstant(module, "MULTIPLIES_PER_LOOP", TC_MULTIPLIES_PER_LOOP) < 0 ||
        PyModule_AddIntConstant(module, "FLOAT_ADDS_PER_LOOP", TC_FLOAT_ADDS_PER_LOOP) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
