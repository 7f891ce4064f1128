/* The extension module, truecycles._core. */
#include "core.h"

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, tc_add_ticks},
    {Py_mod_exec, tc_add_timer},
    {Py_mod_exec, tc_add_cpuid},
    {Py_mod_exec, tc_add_chains},
    {Py_mod_exec, tc_add_kernels},
    {Py_mod_exec, tc_add_sample},
    {Py_mod_exec, tc_add_calls},
    {Py_mod_exec, tc_add_stacks},
    {Py_mod_exec, tc_add_simulator},
    {Py_mod_exec, tc_add_resizes},
    {Py_mod_exec, tc_add_record},
    {Py_mod_exec, tc_add_enabled},
    {Py_mod_exec, tc_add_this_thread},
    {Py_mod_exec, tc_add_perf_barrier},
    {Py_mod_exec, tc_add_perf_group},
    {Py_mod_exec, tc_add_gauge},
    {Py_mod_exec, tc_add_raw_counters},
    {Py_mod_exec, tc_add_region},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "truecycles._core",
    .m_doc = "Hardware reads and hot loops.",
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
