/* Timer: a stopwatch in ticks. */
#include "core.h"

typedef struct {
    PyObject_HEAD
    tc_timer timer;
    int64_t stopped_at;
    int running;
} Timer;

static int64_t elapsed(Timer *self) { return self->running ? tc_timer_elapsed(&self->timer) : self->stopped_at; }

static void restart(Timer *self)
{
    self->running = 1;
    tc_timer_reset(&self->timer);
}

static void halt(Timer *self)
{
    self->stopped_at = elapsed(self);
    self->running = 0;
}

static PyObject *timer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {NULL};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, ":Timer", names))
        return NULL;
    Timer *self = (Timer *)PyType_GenericAlloc(type, 0);
    if (self)
        restart(self);
    return (PyObject *)self;
}

static PyObject *timer_reset(Timer *self, PyObject *TC_UNUSED(args))
{
    restart(self);
    Py_RETURN_NONE;
}

static PyObject *timer_stop(Timer *self, PyObject *TC_UNUSED(args))
{
    halt(self);
    Py_RETURN_NONE;
}

static PyObject *timer_enter(Timer *self, PyObject *TC_UNUSED(args))
{
    restart(self);
    return Py_NewRef((PyObject *)self);
}

static PyObject *timer_exit(Timer *self, PyObject *const *TC_UNUSED(args), Py_ssize_t TC_UNUSED(nargs))
{
    halt(self);
    Py_RETURN_NONE;
}

static PyObject *timer_ticks(Timer *self, void *TC_UNUSED(closure)) { return PyLong_FromLongLong(elapsed(self)); }

static PyObject *timer_mticks(Timer *self, void *TC_UNUSED(closure))
{
    return PyFloat_FromDouble((double)elapsed(self) / (1 << 20));
}

/* truecycles.tick_hz(), or -1 with an exception set. */
static double tick_hz(void)
{
    PyObject *package = PyImport_ImportModule("truecycles");
    if (!package)
        return -1;
    /* Interned, or the attribute cache would keep a copy of the name for each call. */
    PyObject *name = PyUnicode_InternFromString("tick_hz");
    PyObject *rate = name ? PyObject_CallMethodObjArgs(package, name, NULL) : NULL;
    Py_XDECREF(name);
    Py_DECREF(package);
    if (!rate)
        return -1;
    double hz = PyFloat_AsDouble(rate);
    Py_DECREF(rate);
    return hz;
}

static PyObject *timer_seconds(Timer *self, void *TC_UNUSED(closure))
{
    double ticks = (double)elapsed(self); /* first, because the rate may need calibrating */
    double hz = tick_hz();
    return hz < 0 ? NULL : PyFloat_FromDouble(ticks / hz);
}

static PyObject *timer_repr(Timer *self)
{
    return PyUnicode_FromFormat("<Timer %s at %lld ticks>", self->running ? "running" : "stopped",
                                (long long)elapsed(self));
}

static PyMethodDef methods[] = {
    {"reset", TC_METHOD(timer_reset), METH_NOARGS, "reset($self, /)\n--\n\nGo back to zero and run."},
    {"start", TC_METHOD(timer_reset), METH_NOARGS, "start($self, /)\n--\n\nThe same as reset()."},
    {"stop", TC_METHOD(timer_stop), METH_NOARGS, "stop($self, /)\n--\n\nFreeze the reading."},
    {"__enter__", TC_METHOD(timer_enter), METH_NOARGS, NULL},
    {"__exit__", TC_METHOD(timer_exit), METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef properties[] = {
    {"ticks", (getter)timer_ticks, NULL, "Elapsed ticks.", NULL},
    {"mticks", (getter)timer_mticks, NULL, "Elapsed ticks / 2**20.", NULL},
    {"seconds", (getter)timer_seconds, NULL, "Elapsed seconds.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Timer()\n--\n\nA stopwatch that runs from its creation, or for the length of a with block."},
    {Py_tp_new, timer_new},
    {Py_tp_repr, timer_repr},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0, NULL},
};

static PyType_Spec spec = {
    .name = "truecycles.Timer",
    .basicsize = sizeof(Timer),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};

int tc_add_timer(PyObject *module) { return tc_add_type(module, &spec); }
