/* PerfGroup: perf events that run together. It owns their descriptors and mapped pages. */
#include "perf_group.h"

#ifdef __linux__
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "perf_page.h"

enum { MAX_MEMBERS = 64 };

typedef struct {
    PyObject_HEAD
    tc_owner owner;
    int task, cpu, inherit, on_exec, pinned;
    size_t members, mapped;
    int descriptors[MAX_MEMBERS];
    void *pages[MAX_MEMBERS];
} PerfGroup;

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static void unmap(PerfGroup *self)
{
    /* fork does not copy the pages, so in a child their addresses may hold something else. */
    if (self->owner.forks == tc_current_owner().forks)
        for (size_t i = 0; i < self->mapped; i++)
            munmap(self->pages[i], page_size());
    self->mapped = 0;
}

static void release(PerfGroup *self)
{
    unmap(self);
    while (self->members)
        close(self->descriptors[--self->members]);
}

static int read_pages(PerfGroup *self, tc_owner reader, uint64_t *out)
{
    if (self->mapped != self->members || reader.thread != self->owner.thread ||
        reader.forks != self->owner.forks)
        return 0;
    for (size_t i = 0; i < self->members; i++)
        if (!tc_read_page(self->pages[i], &out[TC_FIRST_COUNT + i], i ? NULL : out))
            return 0;
    return 1;
}

/* Returns 0 or an errno. */
static int read_descriptor(PerfGroup *self, uint64_t *out, size_t words)
{
    uint64_t reply[1 + TC_FIRST_COUNT + MAX_MEMBERS];
    size_t size = (1 + words) * sizeof *reply;
    ssize_t got = read(self->descriptors[0], reply, size);
    if (got != (ssize_t)size)
        return got < 0 ? errno : EBUSY; /* a pinned group that lost the PMU reads as end of file */
    memcpy(out, reply + 1, words * sizeof *out);
    return 0;
}

int tc_read_perf_group(PyObject *group, tc_owner reader, uint64_t *out, size_t words)
{
    PerfGroup *self = (PerfGroup *)group;
    int error = 0;
    TC_LOCK(group);
    if (!self->members || words != TC_FIRST_COUNT + self->members)
        error = EBADF;
    else if (!read_pages(self, reader, out))
        error = read_descriptor(self, out, words);
    TC_UNLOCK();
    if (!error)
        return 0;
    errno = error;
    PyErr_SetFromErrno(PyExc_OSError);
    return -1;
}

static PyObject *none_or_error(int error)
{
    errno = error;
    return error ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
}

static PyObject *group_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"task", "cpu", "inherit", "on_exec", "pinned", NULL};
    PerfGroup *self = (PerfGroup *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->owner = tc_current_owner();
    self->cpu = -1;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$iippp:PerfGroup", names, &self->task, &self->cpu,
                                     &self->inherit, &self->on_exec, &self->pinned))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void group_dealloc(PerfGroup *self)
{
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)self);
    release(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

int tc_is_perf_group(PyObject *object)
{
    return PyType_GetSlot(Py_TYPE(object), Py_tp_dealloc) == (void *)group_dealloc;
}

/* Returns 0 or an errno. The first member leads, and holds the group back until it is enabled. */
static int open_member(PerfGroup *self, struct perf_event_attr *event)
{
    if (self->members == MAX_MEMBERS)
        return E2BIG;
    int leads = !self->members;
    event->size = sizeof *event;
    event->read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    event->inherit = self->inherit;
    event->disabled = leads;
    event->enable_on_exec = leads && self->on_exec;
    event->pinned = leads && self->pinned;
    long descriptor = syscall(SYS_perf_event_open, event, self->task, self->cpu,
                              leads ? -1 : self->descriptors[0], PERF_FLAG_FD_CLOEXEC);
    if (descriptor < 0)
        return errno;
    self->descriptors[self->members++] = (int)descriptor;
    return 0;
}

static PyObject *group_add(PerfGroup *self, PyObject *args)
{
    struct perf_event_attr event;
    int user, kernel, error;
    memset(&event, 0, sizeof event);
    if (!PyArg_ParseTuple(args, "I(KKK)pp:add", &event.type, &event.config, &event.config1, &event.config2,
                          &user, &kernel))
        return NULL;
    event.exclude_user = !user;
    event.exclude_kernel = !kernel;
    event.exclude_hv = !user || !kernel;
    TC_LOCK(self);
    error = open_member(self, &event);
    if (error == EOPNOTSUPP) { /* Apple's PMU driver cannot count guests, and insists on hearing so */
        event.exclude_guest = 1;
        error = open_member(self, &event) ? error : 0;
    }
    TC_UNLOCK();
    return none_or_error(error);
}

static PyObject *group_map(PerfGroup *self, PyObject *TC_UNUSED(args))
{
    TC_LOCK(self);
    int allowed = self->task == 0 && self->cpu == -1 && (tc_features() & TC_HAS_TIMER) &&
                  self->owner.forks == tc_current_owner().forks;
    while (allowed && self->mapped < self->members) {
        void *page = mmap(NULL, page_size(), PROT_READ, MAP_SHARED, self->descriptors[self->mapped], 0);
        if ((allowed = page != MAP_FAILED))
            self->pages[self->mapped++] = page;
    }
    if (!allowed)
        unmap(self);
    TC_UNLOCK();
    Py_RETURN_NONE;
}

static PyObject *group_switch(PerfGroup *self, PyObject *on)
{
    int error = EBADF;
    TC_LOCK(self);
    if (self->members)
        error = ioctl(self->descriptors[0], on == Py_True ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0)
                    ? errno
                    : 0;
    TC_UNLOCK();
    return none_or_error(error);
}

static PyObject *group_read(PerfGroup *self, PyObject *TC_UNUSED(args))
{
    uint64_t out[TC_FIRST_COUNT + MAX_MEMBERS];
    size_t words = TC_FIRST_COUNT + self->members;
    if (tc_read_perf_group((PyObject *)self, tc_current_owner(), out, words) < 0)
        return NULL;
    return tc_tuple_of_words(out, words);
}

static PyObject *group_reads_directly(PerfGroup *self, PyObject *TC_UNUSED(args))
{
    uint64_t out[TC_FIRST_COUNT + MAX_MEMBERS];
    int direct;
    TC_LOCK(self);
    direct = self->members && read_pages(self, tc_current_owner(), out);
    TC_UNLOCK();
    return PyBool_FromLong(direct);
}

static PyObject *group_fileno(PerfGroup *self, PyObject *TC_UNUSED(args))
{
    return PyLong_FromLong(self->members ? self->descriptors[0] : -1);
}

static PyObject *group_close(PerfGroup *self, PyObject *TC_UNUSED(args))
{
    TC_LOCK(self);
    release(self);
    TC_UNLOCK();
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"add", TC_METHOD(group_add), METH_VARARGS,
     "add($self, type, configs, user, kernel, /)\n--\n\nOpen one more event."},
    {"map", TC_METHOD(group_map), METH_NOARGS,
     "map($self, /)\n--\n\nAsk for reads without system calls. Call it before the group first runs."},
    {"switch", TC_METHOD(group_switch), METH_O, "switch($self, on, /)\n--\n\nStart or stop counting."},
    {"read", TC_METHOD(group_read), METH_NOARGS,
     "read($self, /)\n--\n\n(nanoseconds enabled, nanoseconds running, *counts)."},
    {"reads_directly", TC_METHOD(group_reads_directly), METH_NOARGS,
     "reads_directly($self, /)\n--\n\nWhether a read just now needs no system call."},
    {"fileno", TC_METHOD(group_fileno), METH_NOARGS, "fileno($self, /)\n--\n\nThe leader's descriptor, or -1."},
    {"close", TC_METHOD(group_close), METH_NOARGS, "close($self, /)\n--\n\nClose every event."},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "PerfGroup(*, task=0, cpu=-1, inherit=False, on_exec=False, pinned=False)\n--\n\n"
                "Perf events that run together."},
    {Py_tp_new, group_new},
    {Py_tp_dealloc, group_dealloc},
    {Py_tp_methods, methods},
    {0, NULL},
};

static PyType_Spec spec = {
    .name = "truecycles._core.PerfGroup",
    .basicsize = sizeof(PerfGroup),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};

int tc_add_perf_group(PyObject *module) { return tc_add_type(module, &spec); }

#else

int tc_is_perf_group(PyObject *TC_UNUSED(object)) { return 0; }

int tc_read_perf_group(PyObject *TC_UNUSED(group), tc_owner TC_UNUSED(reader), uint64_t *TC_UNUSED(out),
                       size_t TC_UNUSED(words))
{
    PyErr_BadInternalCall();
    return -1;
}

int tc_add_perf_group(PyObject *TC_UNUSED(module)) { return 0; }

#endif
