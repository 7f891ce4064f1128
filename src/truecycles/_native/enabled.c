/* What the operating system says about the processor: which features it enabled, and its names for it. */
#include "core.h"

#ifdef __linux__
#include <sys/auxv.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

/* Numbers from Linux's ABI that older headers lack. */
enum { AUX_HWCAP = 16, AUX_HWCAP2 = 26, HWCAP_READS_IDS = 1 << 11 };
enum { GET_XCOMP_SUPPORT = 0x1021, REQUEST_XCOMP_PERMISSION = 0x1023, TILE_DATA = 18 };

static uint64_t hwcap(unsigned long key)
{
#ifdef __linux__
    return getauxval(key);
#else
    (void)key;
    return 0;
#endif
}

#if defined(TC_X86) && defined(__clang__) && !defined(__GNUC__)
__attribute__((target("xsave"))) /* clang-cl, unlike MSVC, offers _xgetbv only then */
#endif
static uint64_t xcr0(void)
{
    uint64_t states = 0;
#ifdef TC_X86
    uint32_t r[4];
    tc__cpuid(1, 0, r);
    if (!(r[2] >> 27 & 1)) /* without OSXSAVE, XGETBV itself faults */
        return 0;
#ifdef __GNUC__
    __asm__ __volatile__("xgetbv" : "=a"(r[0]), "=d"(r[3]) : "c"(0));
    states = (uint64_t)r[3] << 32 | r[0];
#else
    states = _xgetbv(0);
#endif
#ifdef __linux__
    uint64_t offered = 0;
    if ((states >> TILE_DATA & 1) &&
        (syscall(SYS_arch_prctl, GET_XCOMP_SUPPORT, &offered) != 0 || !(offered >> TILE_DATA & 1)))
        states &= ~((uint64_t)1 << TILE_DATA);
#endif
#endif
    return states;
}

static uint64_t midr(void)
{
    uint64_t value = 0;
#ifdef TC_ARM
    if (hwcap(AUX_HWCAP) & HWCAP_READS_IDS) /* the kernel emulates the read */
        __asm__ __volatile__("mrs %0, midr_el1" : "=r"(value));
#endif
    return value;
}

static PyObject *py_xcr0(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(ignored))
{
    return PyLong_FromUnsignedLongLong(xcr0());
}

static PyObject *py_midr(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(ignored))
{
    return PyLong_FromUnsignedLongLong(midr());
}

static PyObject *py_hwcaps(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(ignored))
{
    return Py_BuildValue("KK", (unsigned long long)hwcap(AUX_HWCAP), (unsigned long long)hwcap(AUX_HWCAP2));
}

static PyObject *py_request_tiles(PyObject *TC_UNUSED(module), PyObject *TC_UNUSED(ignored))
{
#if defined(TC_X86) && defined(__linux__)
    return PyBool_FromLong(syscall(SYS_arch_prctl, REQUEST_XCOMP_PERMISSION, TILE_DATA) == 0);
#else
    Py_RETURN_TRUE;
#endif
}

static PyObject *py_sysctl(PyObject *TC_UNUSED(module), PyObject *args)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "s:sysctl", &name))
        return NULL;
#ifdef __APPLE__
    char value[1024];
    size_t size = sizeof value;
    if (sysctlbyname(name, value, &size, NULL, 0) == 0)
        return PyBytes_FromStringAndSize(value, (Py_ssize_t)size);
#endif
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"xcr0", py_xcr0, METH_NOARGS, "The register states that the OS saves for x86 programs; 0 without XSAVE."},
    {"midr", py_midr, METH_NOARGS, "MIDR_EL1 of the current CPU; 0 where it cannot be read."},
    {"hwcaps", py_hwcaps, METH_NOARGS, "AT_HWCAP and AT_HWCAP2; zeros off Linux."},
    {"request_tiles", py_request_tiles, METH_NOARGS, "Ask the OS to let this process use AMX. Did it agree?"},
    {"sysctl", py_sysctl, METH_VARARGS, "The bytes of a macOS sysctl, or None."},
    {NULL, NULL, 0, NULL},
};

int tc_add_enabled(PyObject *module) { return PyModule_AddFunctions(module, functions); }
