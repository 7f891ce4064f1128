/* The clock probe's chains. Operands are registers filled at run time, because some cores fold
 * chains of immediates at rename and would read several times their real clock. */
#include "core.h"

#include "chains.h"

#define STRING(value) #value
#define REPEAT(count, instruction) ".rept " STRING(count) "\n" instruction "\n.endr\n"
#define FLOAT_ADDS_PER_LOOP 32

static volatile uint64_t seed = 0x9E3779B97F4A7C15u;

#if defined(TC_X86) && defined(TC_ASSEMBLY)
#define LOOP(body) ".p2align 6\n1:\n" body "dec %2\njnz 1b"
#define ADD "add %1, %0"
#define MULTIPLY "imul %k1, %k0"
#define FLOAT_ADD "addsd %1, %0"
#define FLOAT_REGISTER "+x"
#define NOP ".byte 0x0f, 0x1f, 0x00"
#elif defined(TC_ARM) && defined(TC_ASSEMBLY)
#define LOOP(body) "1:\n" body "subs %2, %2, #1\nb.ne 1b"
#define ADD "add %0, %0, %1"
#define MULTIPLY "mul %w0, %w0, %w1"
#define FLOAT_ADD "fadd %d0, %d0, %d1"
#define FLOAT_REGISTER "+w"
#define NOP "nop"
#endif

#ifdef LOOP
#define CHAIN(type, constraint, body)                                                                \
    type x = (type)seed, y = (type)(seed * seed);                                                    \
    tc_timer timer;                                                                                  \
    tc_timer_reset(&timer);                                                                          \
    __asm__ __volatile__(LOOP(body) : constraint(x), constraint(y), "+r"(loops) : : "cc");           \
    return tc_timer_elapsed(&timer);

int64_t tc_time_adds(uint64_t loops) { CHAIN(uint64_t, "+r", REPEAT(TC_ADDS_PER_LOOP, ADD)) }
int64_t tc_time_multiplies(uint64_t loops) { CHAIN(uint64_t, "+r", REPEAT(TC_MULTIPLIES_PER_LOOP, MULTIPLY)) }
int64_t tc_time_wide(uint64_t loops) { CHAIN(uint64_t, "+r", REPEAT(23, NOP)) }
static int64_t time_float_adds(uint64_t loops)
{
    CHAIN(double, FLOAT_REGISTER, REPEAT(FLOAT_ADDS_PER_LOOP, FLOAT_ADD))
}
#else
/* Without inline assembly: expressions that no compiler can shorten. */
static volatile double sink;
#define TIMES_4(step) step step step step
#define TIMES_16(step) TIMES_4(TIMES_4(step))
#define CHAIN(type, body)                                                                            \
    type x = (type)seed, y = (type)(seed * seed), z = (type)(seed >> 7);                             \
    tc_timer timer;                                                                                  \
    tc_timer_reset(&timer);                                                                          \
    do {                                                                                             \
        body                                                                                         \
    } while (--loops);                                                                               \
    sink = (double)x + (double)y + (double)z;                                                        \
    return tc_timer_elapsed(&timer);

int64_t tc_time_adds(uint64_t loops)
{
    CHAIN(size_t, TIMES_16(x = (x + y) ^ z; x = (x + y) ^ z; x = (x + y) ^ z;))
}
int64_t tc_time_multiplies(uint64_t loops) { CHAIN(uint32_t, TIMES_16(x *= x; x *= x;)) }
/* C cannot ask for an exact number of independent instructions, so nothing is read. */
int64_t tc_time_wide(uint64_t TC_UNUSED(loops)) { return 0; }
static int64_t time_float_adds(uint64_t loops) { CHAIN(double, TIMES_16(x += y; x += z;)) }
#endif

static PyObject *py_time_chains(PyObject *TC_UNUSED(module), PyObject *args)
{
    int loops;
    if (!PyArg_ParseTuple(args, "i:time_chains", &loops))
        return NULL;
    if (loops < 1)
        return PyErr_Format(PyExc_ValueError, "loops must be at least 1");
    long long adds = tc_time_adds((uint64_t)loops);
    long long multiplies = tc_time_multiplies((uint64_t)loops);
    return Py_BuildValue("LLL", adds, multiplies, (long long)time_float_adds((uint64_t)loops));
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
        PyModule_AddIntConstant(module, "FLOAT_ADDS_PER_LOOP", FLOAT_ADDS_PER_LOOP) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
