/* Kernels of known latency for self-tests. None uses the clock probe's instructions. */
#include "core.h"

#if defined(TC_X86) && defined(TC_ASSEMBLY)
#define LOOP(body) ".p2align 6\n1:\n" body "\ndec %2\njnz 1b"
#define XOR_ROTATE "xor %1, %0\nrol $7, %0\n"
#define SUBTRACT_NOT "sub %1, %0\nnot %0\n"
#elif defined(TC_ARM) && defined(TC_ASSEMBLY)
#define LOOP(body) "1:\n" body "\nsubs %2, %2, #1\nb.ne 1b"
#define XOR_ROTATE "eor %0, %0, %1\nror %0, %0, #7\n"
#define SUBTRACT_NOT "sub %0, %0, %1\nmvn %0, %0\n"
#endif

#ifdef LOOP
#define CYCLES_PER_STEP 16
/* Not .rept: inside one, Apple's assembler takes an immediate such as $7 for a macro argument. */
#define EIGHT(pair) pair pair pair pair pair pair pair pair
#define KERNEL(name, pair)                                                                   \
    static void name(uint64_t steps)                                                         \
    {                                                                                        \
        uint64_t x = steps, y = steps * steps + 1;                                           \
        if (steps)                                                                           \
            __asm__ __volatile__(LOOP(EIGHT(pair)) : "+r"(x), "+r"(y), "+r"(steps) : : "cc"); \
    }
KERNEL(xor_rotate, XOR_ROTATE)
KERNEL(subtract_not, SUBTRACT_NOT)
#endif

static PyObject *py_kernels(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(args))
{
#ifdef LOOP
    return Py_BuildValue("{s(Ki)s(Ki)}", "xor-rotate", (unsigned long long)(uintptr_t)xor_rotate, CYCLES_PER_STEP,
                         "subtract-not", (unsigned long long)(uintptr_t)subtract_not, CYCLES_PER_STEP);
#else
    return PyDict_New();
#endif
}

static PyMethodDef functions[] = {
    {"kernels", py_kernels, METH_NOARGS,
     "kernels()\n--\n\n{name: (address of void f(uint64_t steps), cycles per step)}; empty without assembly."},
    {NULL, NULL, 0, NULL},
};

int tc_add_kernels(PyObject *module) { return PyModule_AddFunctions(module, functions); }
