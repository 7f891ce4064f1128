/* The helpers that core.h declares. */
#include "core.h"

int tc_add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromModuleAndSpec(module, spec, NULL);
    if (!type)
        return -1;
    int status = PyModule_AddType(module, (PyTypeObject *)type);
    Py_DECREF(type);
    return status;
}

PyObject *tc_tuple_of_words(const uint64_t *words, size_t count)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *word = PyLong_FromUnsignedLongLong(words[i]);
        if (!word || PyTuple_SetItem(tuple, (Py_ssize_t)i, word) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}
