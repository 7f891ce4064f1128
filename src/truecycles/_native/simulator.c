/* Talks to Valgrind's Callgrind from inside the program that it runs, and evens out the heap for it. */
#include "core.h"

#include <stdlib.h>
#ifdef __linux__
#include <dlfcn.h>
#include <sys/mman.h>
#endif

static PyObject *py_under_valgrind(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(args))
{
    return PyBool_FromLong(tc_ask_valgrind(TC_IS_RUNNING) != 0);
}

static PyObject *py_set_instrumented(PyObject *TC_UNUSED(module), PyObject *on)
{
    tc_ask_valgrind(on == Py_True ? TC_START_INSTRUMENTING : TC_STOP_INSTRUMENTING);
    Py_RETURN_NONE;
}

/* The blocks that fill a heap's holes. Each holds the address of the one before. */
typedef struct {
    void *objects, *chunks;
} Filling;

#define POOL_BYTES 16384 /* CPython's allocator */
#define POOL_HEADER 48
#define LARGEST_SMALL 512
#define MOST_FOR_A_SIZE (2 << 20)
#define ARENA_BYTES ((size_t)1 << 20)
#define MOST_FOR_ARENAS (64 << 20)
#define MOST_STRAYS 2000
#define MOST_CACHED 16 /* chunks of a size, from glibc 2.43; 7 before */
#define ROOM 12

static uintptr_t hold(void **last, void *block)
{
    if (block) {
        *(void **)block = *last;
        *last = block;
    }
    return (uintptr_t)block;
}

#ifdef __linux__
static size_t arenas_mapped;

static void *map_aligned(void *TC_UNUSED(context), size_t size)
{
    size_t slack = size == ARENA_BYTES ? size : 0; /* Python's frame stacks come from here too */
    char *start = mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || !slack)
        return start == MAP_FAILED ? NULL : start;
    size_t before = -(uintptr_t)start % size;
    if (before)
        munmap(start, before);
    munmap(start + before + size, slack - before);
    arenas_mapped++;
    return start + before;
}

static void unmap(void *TC_UNUSED(context), void *start, size_t size) { munmap(start, size); }
#endif

/* An arena that straddles a multiple of its size frees faster on one side than on the other. So under Valgrind
 * new ones are aligned, and this uses up the old ones. The setter is outside the stable ABI. */
static void fill_arenas(Filling *filling)
{
#ifdef __linux__
    typedef struct {
        void *context;
        void *(*map)(void *, size_t);
        void (*unmap)(void *, void *, size_t);
    } Mapper;
    void (*set_mapper)(Mapper *) = (void (*)(Mapper *))dlsym(RTLD_DEFAULT, "PyObject_SetArenaAllocator");
    if (!set_mapper || !tc_ask_valgrind(TC_IS_RUNNING))
        return;
    set_mapper(&(Mapper){NULL, map_aligned, unmap});
    for (size_t taken = 0, old = arenas_mapped; old == arenas_mapped && taken < MOST_FOR_ARENAS; taken += LARGEST_SMALL)
        hold(&filling->objects, PyObject_Malloc(LARGEST_SMALL));
#else
    (void)filling;
#endif
}

/* Once a whole pool has come in a row, none is partly used. One more block keeps the next pool open. */
static void fill_pools(Filling *filling, size_t size)
{
    uintptr_t pool = 0;
    size_t in_a_row = 0;
    for (size_t taken = 0; taken < MOST_FOR_A_SIZE && in_a_row < (POOL_BYTES - POOL_HEADER) / size; taken += size) {
        uintptr_t own = hold(&filling->objects, PyObject_Malloc(size)) / POOL_BYTES;
        in_a_row = own == pool ? in_a_row + 1 : 1;
        pool = own;
    }
    hold(&filling->objects, PyObject_Malloc(size));
}

/* glibc keeps some small chunks for each thread, and counts them as used. */
static void fill_cached_chunks(Filling *filling)
{
    for (size_t size = 24; size <= 1032; size += 16)
        for (int i = 0; i < MOST_CACHED; i++)
            hold(&filling->chunks, malloc(size));
}

/* Afterwards malloc has only the top of its heap to give, from the start of a page. */
static void fill_chunks(Filling *filling)
{
#ifdef __GLIBC__
    /* Newer headers deprecate mallinfo, and older libraries have nothing else. */
    typedef struct {
        int before[8], free_bytes, top_bytes;
    } Usage;
    Usage (*usage)(void) = (Usage(*)(void))dlsym(RTLD_DEFAULT, "mallinfo");
    for (size_t chunk = 32768; usage && chunk >= 32; chunk /= 4) {
        Usage now = usage();
        for (long left = now.free_bytes - now.top_bytes, i = 0; left > 0 && i < 1 << 16; left -= (long)chunk, i++)
            hold(&filling->chunks, malloc(chunk - 8));
    }
    uintptr_t end = hold(&filling->chunks, malloc(4096 - 8));
    hold(&filling->chunks, malloc(8192 - end % 4096 - 8));
#else
    (void)filling;
#endif
}

static void release(void *last, void (*free_block)(void *))
{
    for (void *before; last; last = before) {
        before = *(void **)last;
        free_block(last);
    }
}

static void free_filling(PyObject *capsule)
{
    Filling *filling = PyCapsule_GetPointer(capsule, NULL);
    release(filling->objects, PyObject_Free);
    release(filling->chunks, free);
    free(filling);
}

static PyObject *py_fill_heap(PyObject *TC_UNUSED(module), PyObject *args)
{
    int small_too = 1;
    if (!PyArg_ParseTuple(args, "|p:fill_heap", &small_too))
        return NULL;
    Filling *filling = calloc(1, sizeof *filling);
    PyObject *capsule = filling ? PyCapsule_New(filling, NULL, free_filling) : PyErr_NoMemory();
    if (!capsule) {
        free(filling);
        return NULL;
    }
    if (small_too) {
        fill_arenas(filling);
        for (size_t size = 16; size <= LARGEST_SMALL; size += 16)
            fill_pools(filling, size);
        fill_cached_chunks(filling);
    }
    fill_chunks(filling);
    return capsule;
}

/* A block freed into a full pool is the next one to be given out, and that pool then fills and opens again at
 * every use, which costs more. So take such blocks, until a pool with room comes first. */
static void take_strays(void **held, size_t size)
{
    uintptr_t pool = 0;
    int in_a_row = 0;
    for (int taken = 0; taken < MOST_STRAYS && in_a_row <= ROOM; taken++) {
        uintptr_t own = hold(held, PyObject_Malloc(size)) / POOL_BYTES;
        in_a_row = own == pool ? in_a_row + 1 : 1;
        pool = own;
    }
    for (void *block; --in_a_row > 0 && (block = *held); PyObject_Free(block))
        *held = *(void **)block;
}

static PyObject *py_dump_call(PyObject *TC_UNUSED(module), PyObject *args)
{
    PyObject *function, *arguments;
    if (!PyArg_ParseTuple(args, "OO!:dump_call", &function, &PyTuple_Type, &arguments))
        return NULL;
    void *strays = NULL;
    for (size_t size = 16; size <= LARGEST_SMALL; size += 16)
        take_strays(&strays, size);
    tc_ask_valgrind(TC_ZERO_COUNTS);
    PyObject *value = PyObject_Call(function, arguments, NULL);
    tc_ask_valgrind(TC_DUMP_COUNTS);
    release(strays, PyObject_Free);
    return value;
}

static PyMethodDef functions[] = {
    {"under_valgrind", py_under_valgrind, METH_NOARGS, "under_valgrind()\n--\n\nWhether Valgrind runs this process."},
    {"set_instrumented", py_set_instrumented, METH_O,
     "set_instrumented(on, /)\n--\n\nStart or stop Callgrind's counting. Either makes it translate all code again."},
    {"dump_call", py_dump_call, METH_VARARGS,
     "dump_call(function, arguments, /)\n--\n\nMake the call, and have Callgrind write its counts to a file."},
    {"fill_heap", py_fill_heap, METH_VARARGS,
     "fill_heap(small_too=True, /)\n--\n\nFill the allocators' holes until the result is dropped, so that what a\n"
     "block costs does not depend on the process's past. Leaving out the small blocks is much quicker."},
    {NULL, NULL, 0, NULL},
};

int tc_add_simulator(PyObject *module) { return PyModule_AddFunctions(module, functions); }
