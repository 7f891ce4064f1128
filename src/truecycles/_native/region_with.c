/* A region in a with statement.
 *
 * The statement looks up __exit__ just before its block, and keeps it until the end. So that lookup
 * starts the clock, and returns a function that holds the start. Each entry then pairs with its own
 * exit, however threads, tasks and generators interleave, and __enter__ has nothing left to do.
 *
 * Every other way to these names gets the ordinary methods: the class's attributes through
 * `special_get`, and the instance's through `region_getattr`, which a with statement bypasses.
 */
#include "region_with.h"

/* Finished __exit__ functions are reused, which saves two allocations an entry. */
#define SPARES 8

typedef struct {
    PyObject_HEAD
    Tally *tally; /* NULL once counted */
    tc_start start;
} Entry;

typedef struct {
    PyObject *function;
    Entry *entry; /* owned by the function */
} Exit;

/* The descriptor for __enter__, which has `nothing`, or for __exit__. */
typedef struct {
    PyObject_HEAD
    PyTypeObject *region_type, *entry_type;
    PyObject *method, *nothing;
    Exit spares[SPARES];
} Special;

static PyObject *do_nothing(PyObject *TC_UNUSED(self), PyObject *const *TC_UNUSED(args), Py_ssize_t TC_UNUSED(nargs))
{
    Py_RETURN_NONE;
}

static PyObject *entry_finish(Entry *self, PyObject *const *TC_UNUSED(args), Py_ssize_t TC_UNUSED(nargs))
{
    uint64_t end = tc_ticks();
    Tally *tally;
    TC_LOCK(self)
    tally = self->tally;
    self->tally = NULL;
    TC_UNLOCK()
    int status = tally ? tc_tally_finish(tally, self->start, end) : 0;
    Py_XDECREF((PyObject *)tally);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef enter_definition = {"__enter__", TC_METHOD(do_nothing), METH_FASTCALL, NULL};
static PyMethodDef exit_definition = {"__exit__", TC_METHOD(entry_finish), METH_FASTCALL, NULL};

static void entry_dealloc(Entry *self)
{
    Py_XDECREF((PyObject *)self->tally);
    tc_free_instance(self);
}

static Exit new_exit(Special *self)
{
    Exit made = {NULL, PyObject_New(Entry, self->entry_type)};
    if (made.entry) {
        made.entry->tally = NULL;
        made.function = PyCFunction_NewEx(&exit_definition, (PyObject *)made.entry, NULL);
        Py_DECREF(made.entry);
    }
    return made;
}

static Exit take_exit(Special *self)
{
#ifndef Py_GIL_DISABLED
    for (Exit *spare = self->spares; spare < self->spares + SPARES; spare++) {
        if (spare->function && Py_REFCNT(spare->function) == 1) {
            Py_INCREF(spare->function);
            return *spare;
        }
    }
#endif
    return new_exit(self);
}

static PyObject *special_get(Special *self, PyObject *object, PyObject *TC_UNUSED(type))
{
    if (!object || Py_TYPE(object) != self->region_type)
        return Py_NewRef(self->method);
    if (self->nothing)
        return Py_NewRef(self->nothing);
    Exit taken = take_exit(self);
    if (taken.function) {
        Tally *tally = ((tc_region_head *)object)->tally, *abandoned = taken.entry->tally;
        taken.entry->tally = (Tally *)Py_NewRef((PyObject *)tally);
        Py_XDECREF((PyObject *)abandoned);
        taken.entry->start = tc_tally_start(tally);
    }
    return taken.function;
}

static int special_traverse(Special *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->region_type);
    Py_VISIT(self->entry_type);
    Py_VISIT(self->method);
    return 0;
}

static void special_dealloc(Special *self)
{
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    PyObject_GC_UnTrack(self);
    for (int i = 0; i < SPARES; i++)
        Py_XDECREF(self->spares[i].function);
    Py_XDECREF((PyObject *)self->region_type);
    Py_XDECREF((PyObject *)self->entry_type);
    Py_XDECREF(self->method);
    Py_XDECREF(self->nothing);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

static PyType_Slot entry_slots[] = {{Py_tp_dealloc, entry_dealloc}, {0, NULL}};
static PyType_Spec entry_spec = {"truecycles._core.Entry", sizeof(Entry), 0, TC_INTERNAL_TYPE, entry_slots};

static PyType_Slot special_slots[] = {
    {Py_tp_descr_get, special_get},
    {Py_tp_traverse, special_traverse},
    {Py_tp_dealloc, special_dealloc},
    {0, NULL},
};
static PyType_Spec special_spec = {"truecycles._core.Special", sizeof(Special), 0,
                                   TC_INTERNAL_TYPE | Py_TPFLAGS_HAVE_GC, special_slots};

static int prepare_enter(Special *self)
{
    return (self->nothing = PyCFunction_NewEx(&enter_definition, NULL, NULL)) ? 0 : -1;
}

static int prepare_exit(Special *self)
{
    if (!(self->entry_type = (PyTypeObject *)PyType_FromSpec(&entry_spec)))
        return -1;
    for (int i = 0; i < SPARES; i++)
        if (!(self->spares[i] = new_exit(self)).function)
            return -1;
    return 0;
}

static int replace(PyObject *region_type, const char *name, int (*prepare)(Special *))
{
    PyObject *type = PyType_FromSpec(&special_spec);
    Special *self = type ? (Special *)PyType_GenericAlloc((PyTypeObject *)type, 0) : NULL;
    Py_XDECREF(type);
    if (!self)
        return -1;
    self->region_type = (PyTypeObject *)Py_NewRef(region_type);
    self->method = PyObject_GetAttrString(region_type, name);
    int failed = !self->method || prepare(self) < 0 ||
                 PyObject_SetAttrString(region_type, name, (PyObject *)self) < 0;
    Py_DECREF(self);
    return failed ? -1 : 0;
}

int tc_speed_up_with(PyObject *region_type)
{
    if (replace(region_type, "__enter__", prepare_enter) < 0)
        return -1;
    return replace(region_type, "__exit__", prepare_exit);
}
