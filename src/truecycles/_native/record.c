/* Records the CPUID leaves of each CPU. A short-lived thread does the moving from CPU to CPU,
 * so the caller's affinity never changes. */
#include "core.h"

#include <stdlib.h>
#ifdef __linux__
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#endif

#ifdef TC_X86

enum { MAX_SUBLEAF = 63, UNPINNED = -1 };

typedef struct {
    uint32_t leaf, subleaf, r[4];
    long cpu;
} Row;

typedef struct {
    long *cpus, *varying; /* varying is NULL to record every CPU in full */
    Py_ssize_t cpu_count, varying_count;
    Row *rows;
    size_t count, capacity;
    int out_of_memory;
} Recording;

static Row read_row(long cpu, uint32_t leaf, uint32_t subleaf)
{
    Row row = {leaf, subleaf, {0, 0, 0, 0}, cpu};
    tc__cpuid(leaf, subleaf, row.r);
    return row;
}

static Row keep(Recording *recording, Row row)
{
    if (recording->count == recording->capacity) {
        size_t capacity = 2 * recording->capacity + 256;
        Row *rows = realloc(recording->rows, capacity * sizeof(Row));
        if (!rows) {
            recording->out_of_memory = 1;
            return row;
        }
        recording->rows = rows;
        recording->capacity = capacity;
    }
    return recording->rows[recording->count++] = row;
}

/* Each leaf has its own way to say which sub-leaves exist: in its first, or by an end marker. */
static int has_subleaf(uint32_t subleaf, const Row *first, const Row *last, uint64_t xsave_states)
{
    switch (first->leaf) {
    case 0x4: case 0x8000001D:
        return (last->r[0] & 0x1F) != 0;
    case 0xB: case 0x1F: case 0x80000026:
        return (last->r[2] & 0xFF00) != 0;
    case 0x7: case 0x14: case 0x17: case 0x18: case 0x1D: case 0x1E: case 0x20: case 0x24: case 0x29:
        return subleaf <= first->r[0];
    case 0xD:
        return subleaf == 1 || (xsave_states >> subleaf & 1);
    case 0xF:
        return subleaf < 32 && (first->r[3] >> subleaf & 1);
    case 0x10: case 0x80000020:
        return subleaf < 32 && (first->r[1] >> subleaf & 1);
    case 0x12:
        return subleaf <= 2 || (last->r[0] & 0xF) != 0;
    case 0x1B:
        return (last->r[0] & 0xFFF) != 0;
    case 0x23:
        return subleaf < 32 && (first->r[0] >> subleaf & 1);
    default:
        return 0;
    }
}

static void record_leaf(Recording *recording, long cpu, uint32_t leaf)
{
    Row first = keep(recording, read_row(cpu, leaf, 0)), last = first;
    uint64_t xsave_states = (uint64_t)first.r[3] << 32 | first.r[0];
    for (uint32_t subleaf = 1; subleaf <= MAX_SUBLEAF; subleaf++) {
        if (!has_subleaf(subleaf, &first, &last, xsave_states))
            continue;
        last = keep(recording, read_row(cpu, leaf, subleaf));
        if (subleaf == 1)
            xsave_states |= (uint64_t)last.r[3] << 32 | last.r[2];
    }
}

static void record_all_leaves(Recording *recording, long cpu)
{
    static const uint32_t bases[] = {0, 0x40000000, 0x40000100, 0x80000000, 0xC0000000};
    for (size_t i = 0; i < sizeof bases / sizeof *bases; i++) {
        Row head = read_row(cpu, bases[i], 0);
        /* A range that does not exist answers with another leaf's data. */
        if ((head.r[0] & 0xFFFFFF00u) != bases[i])
            continue;
        keep(recording, head);
        for (uint32_t leaf = bases[i] + 1; leaf <= head.r[0]; leaf++)
            record_leaf(recording, cpu, leaf);
    }
}

static int first_cpu_has(const Recording *recording, uint32_t leaf)
{
    for (size_t i = 0; i < recording->count && recording->rows[i].cpu == recording->rows[0].cpu; i++)
        if (recording->rows[i].leaf == leaf)
            return 1;
    return 0;
}

/* In a guest every CPUID exits to the hypervisor, so later CPUs can be limited to what varies. */
static void record_cpu(Recording *recording, long cpu)
{
    if (!recording->count || !recording->varying) {
        record_all_leaves(recording, cpu);
        return;
    }
    for (Py_ssize_t i = 0; i < recording->varying_count; i++)
        if (first_cpu_has(recording, (uint32_t)recording->varying[i]))
            record_leaf(recording, cpu, (uint32_t)recording->varying[i]);
}

#if defined(__linux__)

static int move_to(long cpu)
{
    cpu_set_t *set = cpu >= 0 && cpu < 1 << 20 ? CPU_ALLOC(cpu + 1) : NULL;
    if (!set)
        return 0;
    size_t size = CPU_ALLOC_SIZE(cpu + 1);
    CPU_ZERO_S(size, set);
    CPU_SET_S(cpu, size, set);
    int moved = sched_setaffinity(0, size, set) == 0;
    CPU_FREE(set);
    return moved;
}

static void *visit(void *argument)
{
    Recording *recording = argument;
    for (Py_ssize_t i = 0; i < recording->cpu_count; i++)
        if (move_to(recording->cpus[i]))
            record_cpu(recording, recording->cpus[i]);
    return NULL;
}

static void visit_in_thread(Recording *recording)
{
    /* The thread inherits a full mask, so the program's signals are never delivered to it. */
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failed = pthread_create(&thread, NULL, visit, recording);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failed)
        pthread_join(thread, NULL);
}

#elif defined(_WIN32)

/* CPUs are numbered through the processor groups in turn. */
static int move_to(long cpu)
{
    for (WORD group = 0; cpu >= 0 && group < GetActiveProcessorGroupCount(); group++) {
        long size = (long)GetActiveProcessorCount(group);
        if (cpu < size) {
            GROUP_AFFINITY affinity = {.Mask = (KAFFINITY)1 << cpu, .Group = group};
            return SetThreadGroupAffinity(GetCurrentThread(), &affinity, NULL) != 0;
        }
        cpu -= size;
    }
    return 0;
}

static DWORD WINAPI visit(void *argument)
{
    Recording *recording = argument;
    for (Py_ssize_t i = 0; i < recording->cpu_count; i++)
        if (move_to(recording->cpus[i]))
            record_cpu(recording, recording->cpus[i]);
    return 0;
}

static void visit_in_thread(Recording *recording)
{
    HANDLE thread = CreateThread(NULL, 0, visit, recording, 0, NULL);
    if (thread) {
        WaitForSingleObject(thread, INFINITE);
        CloseHandle(thread);
    }
}

#else

static void visit_in_thread(Recording *TC_UNUSED(recording)) {}

#endif

/* A tuple of ints as an array for free(), or NULL with an exception set. */
static long *to_array(PyObject *tuple, Py_ssize_t *count)
{
    if ((*count = PyTuple_Size(tuple)) < 0)
        return NULL;
    long *array = calloc((size_t)*count + 1, sizeof(long));
    if (!array)
        return (long *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < *count; i++) {
        array[i] = (long)PyLong_AsUnsignedLongMask(PyTuple_GetItem(tuple, i));
        if (PyErr_Occurred()) {
            free(array);
            return NULL;
        }
    }
    return array;
}

static PyObject *to_list(const Recording *recording)
{
    PyObject *list = recording->out_of_memory ? PyErr_NoMemory() : PyList_New((Py_ssize_t)recording->count);
    for (size_t i = 0; list && i < recording->count; i++) {
        const Row *row = &recording->rows[i];
        PyObject *item = Py_BuildValue("l(II)(IIII)", row->cpu, row->leaf, row->subleaf, row->r[0],
                                       row->r[1], row->r[2], row->r[3]);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *record(PyObject *cpus, PyObject *varying)
{
    Recording recording = {0};
    PyObject *rows = NULL;
    recording.cpus = to_array(cpus, &recording.cpu_count);
    if (recording.cpus && varying)
        recording.varying = to_array(varying, &recording.varying_count);
    if (!PyErr_Occurred()) {
        Py_BEGIN_ALLOW_THREADS
        visit_in_thread(&recording);
        if (!recording.count)
            record_cpu(&recording, UNPINNED);
        Py_END_ALLOW_THREADS
        rows = to_list(&recording);
    }
    free(recording.cpus);
    free(recording.varying);
    free(recording.rows);
    return rows;
}

#else

static PyObject *record(PyObject *TC_UNUSED(cpus), PyObject *TC_UNUSED(varying)) { return PyList_New(0); }

#endif

static PyObject *py_record_cpuid(PyObject *TC_UNUSED(module), PyObject *args)
{
    PyObject *cpus, *varying = NULL;
    if (!PyArg_ParseTuple(args, "O!|O!:record_cpuid", &PyTuple_Type, &cpus, &PyTuple_Type, &varying))
        return NULL;
    return record(cpus, varying);
}

static PyMethodDef functions[] = {
    {"record_cpuid", py_record_cpuid, METH_VARARGS,
     "Rows of (cpu, (leaf, subleaf), registers) for a tuple of CPUs; empty off x86-64.\n\n"
     "Given a second tuple, CPUs after the first record only those leaves. CPUs that cannot be\n"
     "reached are left out; if that is all of them, the current one is recorded as -1."},
    {NULL, NULL, 0, NULL},
};

int tc_add_record(PyObject *module) { return PyModule_AddFunctions(module, functions); }
