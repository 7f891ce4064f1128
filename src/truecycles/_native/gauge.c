/* Gauge: reads several channels as one row of words, at both ends of a block or for the sampler.
 *
 * A channel is a PerfGroup, or any object whose read() returns a tuple of the same layout.
 * The channels run freely, so each end of a block costs one read of each and nothing more.
 */
#include "gauge.h"

#include "meter.h"
#include "perf_group.h"

typedef enum {
    CLOSED,
    FRESH,   /* counting since it was attached */
    INSIDE,  /* counting since the block began */
    STOPPED, /* holding the last block's counts */
    SPOILT   /* the last block has no counts */
} State;

typedef struct {
    PyObject *object; /* borrowed from Gauge.objects */
    size_t first, words;
    int is_perf;
} Channel;

typedef struct {
    PyObject_HEAD
    tc_meter meter;
    tc_owner owner;
    State state;
    PyObject *objects;
    Channel *channels;
    size_t channel_count;
    uint64_t *start, *stop; /* one allocation */
} Gauge;

static int fail(PyObject *type, const char *message)
{
    PyErr_SetString(type, message);
    return -1;
}

static int read_object(const Channel *channel, uint64_t *out)
{
    PyObject *reading = PyObject_CallMethod(channel->object, "read", NULL);
    if (!reading)
        return -1;
    for (size_t i = 0; i < channel->words && !PyErr_Occurred(); i++) {
        PyObject *word = PyTuple_GetItem(reading, (Py_ssize_t)i);
        out[i] = word ? PyLong_AsUnsignedLongLongMask(word) : 0;
    }
    Py_DECREF(reading);
    return PyErr_Occurred() ? -1 : 0;
}

/* A block's end is read backwards, so the last channel counts none of the others' reads. */
static int read_channels(Gauge *self, uint64_t *out, int backwards)
{
    for (size_t i = 0; i < self->channel_count; i++) {
        const Channel *channel = &self->channels[backwards ? self->channel_count - 1 - i : i];
        uint64_t *words = out + channel->first;
        if (channel->is_perf ? tc_read_perf_group(channel->object, self->owner, words, channel->words)
                             : read_object(channel, words))
            return -1;
    }
    return 0;
}

int tc_gauge_is_inherited(PyObject *gauge)
{
    Gauge *self = (Gauge *)gauge;
    return self->state != CLOSED && self->owner.forks != tc_current_owner().forks;
}

static int check_open(Gauge *self)
{
    return self->state == CLOSED ? fail(PyExc_ValueError, "these counters are closed") : 0;
}

static int check_usable(Gauge *self)
{
    tc_owner caller = tc_current_owner();
    if (check_open(self) < 0)
        return -1;
    if (caller.forks != self->owner.forks)
        return fail(PyExc_RuntimeError, "these counters belong to the process that this one was forked from");
    if (caller.thread != self->owner.thread)
        return fail(PyExc_RuntimeError,
                    "these counters belong to the thread that opened them; open new ones in this thread");
    return 0;
}

static int read_meter(tc_meter *meter, uint64_t *out)
{
    Gauge *self = (Gauge *)((char *)meter - offsetof(Gauge, meter));
    return check_usable(self) < 0 ? -1 : read_channels(self, out, 0);
}

int tc_gauge_total(PyObject *gauge, uint64_t *total)
{
    Gauge *self = (Gauge *)gauge;
    if (read_meter(&self->meter, self->stop) < 0)
        return -1;
    *total = 0;
    for (size_t i = 0; i < self->channel_count; i++)
        *total += self->stop[self->channels[i].first + TC_FIRST_COUNT];
    return 0;
}

static void discard(Gauge *self)
{
    self->state = CLOSED;
    self->channel_count = self->meter.words = 0;
    PyMem_Free(self->channels);
    PyMem_Free(self->start);
    self->channels = NULL;
    self->start = self->stop = NULL;
    Py_CLEAR(self->objects);
}

/* Learns each channel's width from one reading. */
static int lay_out(Gauge *self, PyObject *objects)
{
    size_t count = (size_t)PyTuple_Size(objects), words = 0;
    self->objects = Py_NewRef(objects);
    if (!(self->channels = PyMem_Calloc(count + 1, sizeof(Channel))))
        return PyErr_NoMemory(), -1;
    for (size_t i = 0; i < count; i++) {
        PyObject *object = PyTuple_GetItem(objects, (Py_ssize_t)i);
        PyObject *reading = PyObject_CallMethod(object, "read", NULL);
        Py_ssize_t width = reading ? PyObject_Size(reading) : -1;
        Py_XDECREF(reading);
        if (width <= TC_FIRST_COUNT)
            return width < 0 ? -1 : fail(PyExc_ValueError, "a channel must count something");
        self->channels[i] = (Channel){object, words, (size_t)width, tc_is_perf_group(object)};
        words += (size_t)width;
    }
    if (!(self->start = PyMem_Calloc(2 * words + 1, sizeof(uint64_t))))
        return PyErr_NoMemory(), -1;
    self->stop = self->start + words;
    self->channel_count = count;
    self->meter = (tc_meter){words, read_meter};
    return 0;
}

static int attach(Gauge *self, PyObject *objects)
{
    if (self->objects && !tc_gauge_is_inherited((PyObject *)self))
        return fail(PyExc_RuntimeError, "these counters have been opened already");
    discard(self);
    self->owner = tc_current_owner();
    /* Both buffers are written now, so that a block does not count faults on them. */
    if (lay_out(self, objects) < 0 || read_channels(self, self->stop, 0) < 0 ||
        read_channels(self, self->start, 0) < 0)
        return -1;
    self->state = FRESH;
    return 0;
}

static int reopen_if_inherited(Gauge *self)
{
    if (!tc_gauge_is_inherited((PyObject *)self))
        return 0;
    PyObject *result = PyObject_CallMethod((PyObject *)self, "_reopen", NULL);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int begin(Gauge *self)
{
    if (reopen_if_inherited(self) < 0 || check_usable(self) < 0)
        return -1;
    if (self->state == INSIDE)
        return fail(PyExc_RuntimeError, "these counters are in a with block already; open others to nest");
    self->state = INSIDE;
    if (read_channels(self, self->start, 0) == 0)
        return 0;
    if (self->state == INSIDE)
        self->state = SPOILT;
    return -1;
}

static int end(Gauge *self)
{
    if (self->state != INSIDE)
        return 0;
    if (tc_gauge_is_inherited((PyObject *)self)) { /* a forked child may leave its parent's block */
        self->state = SPOILT;
        return 0;
    }
    if (check_usable(self) < 0)
        return -1;
    int status = read_channels(self, self->stop, 1);
    if (self->state == INSIDE)
        self->state = status < 0 ? SPOILT : STOPPED;
    return status;
}

static PyObject *differences(Gauge *self)
{
    if (check_open(self) < 0)
        return NULL;
    int counting = self->state == FRESH || self->state == INSIDE;
    if (self->state == SPOILT || (counting && tc_gauge_is_inherited((PyObject *)self)))
        Py_RETURN_NONE;
    if (counting && (check_usable(self) < 0 || read_channels(self, self->stop, 1) < 0))
        return NULL;
    uint64_t *words = PyMem_Calloc(self->meter.words + 1, sizeof *words);
    if (!words)
        return PyErr_NoMemory();
    for (size_t i = 0; i < self->meter.words; i++)
        words[i] = self->stop[i] - self->start[i];
    PyObject *tuple = tc_tuple_of_words(words, self->meter.words);
    PyMem_Free(words);
    return tuple;
}

static PyObject *gauge_attach(Gauge *self, PyObject *objects)
{
    int status;
    if (!PyTuple_Check(objects))
        return PyErr_Format(PyExc_TypeError, "channels must be a tuple");
    TC_LOCK(self);
    status = attach(self, objects);
    TC_UNLOCK();
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *gauge_enter(Gauge *self, PyObject *TC_UNUSED(args))
{
    int status;
    TC_LOCK(self);
    status = begin(self);
    TC_UNLOCK();
    return status < 0 ? NULL : Py_NewRef((PyObject *)self);
}

static PyObject *gauge_exit(Gauge *self, PyObject *const *TC_UNUSED(args), Py_ssize_t TC_UNUSED(nargs))
{
    int status;
    TC_LOCK(self);
    status = end(self);
    TC_UNLOCK();
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *gauge_differences(Gauge *self, PyObject *TC_UNUSED(args))
{
    PyObject *result;
    TC_LOCK(self);
    result = differences(self);
    TC_UNLOCK();
    return result;
}

/* The layout stays until the gauge is freed, because another thread may be halfway through it. */
static PyObject *gauge_shut(Gauge *self, PyObject *TC_UNUSED(args))
{
    TC_LOCK(self);
    self->state = CLOSED;
    TC_UNLOCK();
    Py_RETURN_NONE;
}

static void capsule_dealloc(PyObject *capsule) { Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule)); }

static PyObject *gauge_capsule(Gauge *self, PyObject *TC_UNUSED(args))
{
    if (check_open(self) < 0)
        return NULL;
    if (self->meter.words > TC_METER_MAX_WORDS)
        return PyErr_Format(PyExc_ValueError, "too many events to read around each sample");
    PyObject *capsule = PyCapsule_New(&self->meter, TC_METER_CAPSULE, capsule_dealloc);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef((PyObject *)self));
    return capsule;
}

static PyObject *gauge_closed(Gauge *self, void *TC_UNUSED(closure))
{
    return PyBool_FromLong(self->state == CLOSED);
}

static void gauge_dealloc(Gauge *self)
{
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    discard(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

int tc_is_gauge(PyObject *object)
{
    return PyType_GetSlot(Py_TYPE(object), Py_tp_dealloc) == (void *)gauge_dealloc;
}

static PyMethodDef methods[] = {
    {"__enter__", TC_METHOD(gauge_enter), METH_NOARGS, NULL},
    {"__exit__", TC_METHOD(gauge_exit), METH_FASTCALL, NULL},
    {"_attach", TC_METHOD(gauge_attach), METH_O, "Start reading these channels, in the calling thread."},
    {"_differences", TC_METHOD(gauge_differences), METH_NOARGS,
     "Each word's growth over the last block, or so far; None if that was not read in this process."},
    {"_capsule", TC_METHOD(gauge_capsule), METH_NOARGS, "This gauge as the sampler reads it."},
    {"_shut", TC_METHOD(gauge_shut), METH_NOARGS, "Refuse further use."},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef properties[] = {
    {"closed", (getter)gauge_closed, NULL, "Whether close() has been called.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Reads several channels as one. After a fork, entering calls the subclass's _reopen()."},
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_dealloc, gauge_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0, NULL},
};

static PyType_Spec spec = {
    .name = "truecycles._core.Gauge",
    .basicsize = sizeof(Gauge),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE,
    .slots = slots,
};

int tc_add_gauge(PyObject *module) { return tc_add_type(module, &spec); }
