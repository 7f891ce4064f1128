/* Region and Registry. regions/__init__.py subclasses the registry, and adds whatever is rare or slow. */
#include "region_with.h"

#include <string.h>

/* An entry made by calling __enter__, and the task or thread that made it. */
typedef struct {
    size_t owner;
    tc_start start;
} tc_call;

typedef struct {
    tc_region_head head;
    PyObject *registry;
    tc_call *open;
    size_t open_count, open_room;
} Region;

typedef struct {
    PyObject_HEAD
    PyObject *tallies; /* by name; never shrinks, so its values may be borrowed */
    PyTypeObject *tally_type, *region_type;
    Region *spare; /* handed out again whenever nothing else holds it, which saves an allocation */
} Registry;

static int find_owner(Region *self, size_t *owner)
{
    PyObject *number = PyObject_CallMethod(self->registry, "owner", NULL);
    if (!number)
        return -1;
    *owner = PyLong_AsSize_t(number);
    Py_DECREF(number);
    return PyErr_Occurred() ? -1 : 0;
}

static int push_call(Region *self, size_t owner)
{
    if (self->open_count == self->open_room) {
        size_t room = 2 * self->open_room + 1;
        tc_call *grown = PyMem_Realloc(self->open, room * sizeof(tc_call));
        if (!grown)
            return -1;
        self->open = grown;
        self->open_room = room;
    }
    self->open[self->open_count++] = (tc_call){owner, tc_tally_start(self->head.tally)};
    return 0;
}

/* Takes the owner's latest entry or, if it has none, the oldest of all. */
static int pop_call(Region *self, size_t owner, tc_start *start)
{
    if (!self->open_count)
        return -1;
    size_t index = --self->open_count;
    while (index && self->open[index].owner != owner)
        index--;
    *start = self->open[index].start;
    memmove(self->open + index, self->open + index + 1, (self->open_count - index) * sizeof(tc_call));
    return 0;
}

static PyObject *region_enter(Region *self, PyObject *TC_UNUSED(args))
{
    size_t owner = 0;
    int status;
    /* Finding the owner is slow, and the oldest entry needs none: it goes to whoever has no other. */
    TC_LOCK(self)
    status = self->open_count ? find_owner(self, &owner) : 0;
    if (status == 0 && (status = push_call(self, owner)) < 0)
        PyErr_NoMemory();
    TC_UNLOCK()
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *region_exit(Region *self, PyObject *const *TC_UNUSED(args), Py_ssize_t TC_UNUSED(nargs))
{
    uint64_t end = tc_ticks();
    tc_start start = {0, 0};
    size_t owner = 0;
    int status;
    TC_LOCK(self)
    status = self->open_count > 1 ? find_owner(self, &owner) : 0;
    if (status == 0 && (status = pop_call(self, owner, &start)) < 0)
        PyErr_Format(PyExc_RuntimeError, "%R was left without having been entered", self);
    TC_UNLOCK()
    return status < 0 || tc_tally_finish(self->head.tally, start, end) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *region_reduce(Region *self, PyObject *TC_UNUSED(args))
{
    return Py_BuildValue("N(O)", PyObject_GetAttrString(self->registry, "region"), self->head.tally->name);
}

static PyMethodDef region_methods[] = {
    {"__enter__", TC_METHOD(region_enter), METH_NOARGS, NULL},
    {"__exit__", TC_METHOD(region_exit), METH_FASTCALL, NULL},
    {"__reduce__", TC_METHOD(region_reduce), METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

/* Hides the descriptors of region_with.c from everything but a with statement. */
static PyObject *region_getattr(PyObject *self, PyObject *name)
{
    for (PyMethodDef *method = region_methods; method->ml_name && PyUnicode_Check(name); method++)
        if (PyUnicode_CompareWithASCIIString(name, method->ml_name) == 0)
            return PyCFunction_NewEx(method, self, NULL);
    return PyObject_GenericGetAttr(self, name);
}

static PyObject *region_call(Region *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", NULL};
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:region(name)", names, &function))
        return NULL;
    return PyObject_CallMethod(self->registry, "decorate", "OO", self, function);
}

static PyObject *region_repr(Region *self) { return PyUnicode_FromFormat("region(%R)", self->head.tally->name); }

static int region_traverse(Region *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->registry);
    return 0;
}

static void region_dealloc(Region *self)
{
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    PyObject_GC_UnTrack(self);
    PyMem_Free(self->open);
    Py_DECREF(self->head.tally);
    Py_DECREF(self->registry);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

static PyType_Slot region_slots[] = {
    {Py_tp_doc, "A context manager and decorator that times code under a name."},
    {Py_tp_getattro, region_getattr},
    {Py_tp_call, region_call},
    {Py_tp_repr, region_repr},
    {Py_tp_methods, region_methods},
    {Py_tp_traverse, region_traverse},
    {Py_tp_dealloc, region_dealloc},
    {0, NULL},
};

static PyType_Spec region_spec = {"truecycles._core.Region", sizeof(Region), 0,
                                  Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_GC,
                                  region_slots};

/* The tally for a name not seen before, borrowed. `admit` refuses the name, or says which to use. */
static PyObject *add_tally(Registry *self, PyObject *wanted)
{
    PyObject *name = PyObject_CallMethod((PyObject *)self, "admit", "(O)", wanted);
    Tally *fresh = name ? tc_tally_new(self->tally_type, name) : NULL;
    PyObject *tally = fresh ? PyObject_CallMethod(self->tallies, "setdefault", "OO", name, fresh) : NULL;
    Py_XDECREF(name);
    Py_XDECREF((PyObject *)fresh);
    Py_XDECREF(tally);
    return tally;
}

static PyObject *take_region(Registry *self, Tally *tally)
{
    Region *region = self->spare;
    if (region && Py_REFCNT((PyObject *)region) == 1) {
        Py_DECREF(region->head.tally); /* the registry still has it */
        region->open_count = 0;
        Py_INCREF((PyObject *)region);
    } else {
        if (!(region = (Region *)PyType_GenericAlloc(self->region_type, 0)))
            return NULL;
        region->registry = Py_NewRef((PyObject *)self);
#ifndef Py_GIL_DISABLED
        Py_XDECREF((PyObject *)self->spare);
        self->spare = (Region *)Py_NewRef((PyObject *)region);
#endif
    }
    region->head.tally = (Tally *)Py_NewRef((PyObject *)tally);
    return (PyObject *)region;
}

static PyObject *registry_region(Registry *self, PyObject *const *args, Py_ssize_t nargs, PyObject *keywords)
{
    Py_ssize_t named = keywords ? PyTuple_Size(keywords) : 0;
    if (nargs + named != 1 || (named && PyUnicode_CompareWithASCIIString(PyTuple_GetItem(keywords, 0), "name")))
        return PyErr_Format(PyExc_TypeError, "region() takes one argument, its name");
    PyObject *tally = PyUnicode_CheckExact(args[0]) ? PyDict_GetItemWithError(self->tallies, args[0]) : NULL;
    if (!tally && (PyErr_Occurred() || !(tally = add_tally(self, args[0]))))
        return NULL;
    return take_region(self, (Tally *)tally);
}

static PyObject *registry_tallies(Registry *self, PyObject *TC_UNUSED(args)) { return PyDict_Copy(self->tallies); }

static Py_ssize_t registry_length(Registry *self) { return PyDict_Size(self->tallies); }

static int registry_contains(Registry *self, PyObject *name) { return PyDict_Contains(self->tallies, name); }

static int set_up(Registry *self)
{
    if (!(self->tallies = PyDict_New()) ||
        !(self->tally_type = (PyTypeObject *)PyType_FromSpec(&tc_tally_spec)) ||
        !(self->region_type = (PyTypeObject *)PyType_FromSpec(&region_spec)))
        return -1;
    return tc_speed_up_with((PyObject *)self->region_type);
}

static PyObject *registry_new(PyTypeObject *type, PyObject *TC_UNUSED(args), PyObject *TC_UNUSED(keywords))
{
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && set_up((Registry *)self) < 0)
        Py_CLEAR(self);
    return self;
}

static int registry_traverse(Registry *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->region_type);
    Py_VISIT(self->spare);
    return 0;
}

static int registry_clear(Registry *self)
{
    Py_CLEAR(self->spare);
    return 0;
}

/* There is no spare by now, because a spare holds its registry. */
static void registry_dealloc(Registry *self)
{
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->tallies);
    Py_XDECREF((PyObject *)self->tally_type);
    Py_XDECREF((PyObject *)self->region_type);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

static PyMethodDef registry_methods[] = {
    {"region", TC_METHOD(registry_region), METH_FASTCALL | METH_KEYWORDS,
     "region($self, /, name)\n--\n\n"
     "Time a with block, or each call of a decorated function, under this name. regions() has the figures."},
    {"tallies", TC_METHOD(registry_tallies), METH_NOARGS, "tallies($self, /)\n--\n\nEach name's tally."},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot registry_slots[] = {
    {Py_tp_doc, "Regions by name. A subclass supplies admit(name), owner() and decorate(region, function)."},
    {Py_tp_new, registry_new},
    {Py_tp_methods, registry_methods},
    {Py_sq_length, registry_length},
    {Py_sq_contains, registry_contains},
    {Py_tp_traverse, registry_traverse},
    {Py_tp_clear, registry_clear},
    {Py_tp_dealloc, registry_dealloc},
    {0, NULL},
};

static PyType_Spec registry_spec = {"truecycles._core.Registry", sizeof(Registry), 0,
                                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE |
                                        Py_TPFLAGS_HAVE_GC,
                                    registry_slots};

int tc_add_region(PyObject *module) { return tc_add_type(module, &registry_spec); }
