/* Makes memray's trace tell every resize, and nothing else, as one. It goes on and off inside the trace.
 *
 * memray writes a resize as a free and then an allocation, and realloc(NULL) as that allocation alone, so after any
 * free the two look alike. Here realloc(NULL) becomes malloc.
 *
 * memray does not see mremap. Here it is followed by two calls of munmap, which memray records and the kernel refuses:
 * for the old address plus 16, and for the new one plus 32. A trace with stacks has none for munmap, and memray adds it
 * up itself, so there a block grows by moving onto a new mapping.
 */
#include "core.h"

static int has_stacks;

#ifndef _WIN32
#include <dlfcn.h>

/* Python's allocators, whose functions are outside the stable ABI. */
typedef struct {
    void *context;
    void *(*allocate)(void *, size_t);
    void *(*allocate_zeros)(void *, size_t, size_t);
    void *(*resize)(void *, void *, size_t);
    void (*release)(void *, void *);
} Allocator;

#define DOMAINS 3
static Allocator inner[DOMAINS];

#define RESIZE_IN(domain)                                                                            \
    static void *resize_in_##domain(void *context, void *block, size_t size)                         \
    {                                                                                                \
        return block ? inner[domain].resize(context, block, size) : inner[domain].allocate(context, size); \
    }
RESIZE_IN(0)
RESIZE_IN(1)
RESIZE_IN(2)

static void wrap_python(int on)
{
    void *(*const ours[DOMAINS])(void *, void *, size_t) = {resize_in_0, resize_in_1, resize_in_2};
    void (*get)(int, Allocator *) = (void (*)(int, Allocator *))dlsym(RTLD_DEFAULT, "PyMem_GetAllocator");
    void (*set)(int, Allocator *) = (void (*)(int, Allocator *))dlsym(RTLD_DEFAULT, "PyMem_SetAllocator");
    for (int domain = 0; get && set && domain < DOMAINS; domain++) {
        Allocator now;
        get(domain, &now);
        if (on == (now.resize == ours[domain]))
            continue;
        if (on)
            inner[domain] = now;
        now.resize = on ? ours[domain] : inner[domain].resize;
        set(domain, &now);
    }
}
#endif

#if defined(__linux__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#include <errno.h>
#include <link.h>
#include <stdarg.h>
#include <sys/mman.h>

#ifdef __x86_64__
#define IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#else
#define IS_IMPORT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#endif

static int has_plain_mremap; /* and not another library's, or a stub of the program's that leads to its import */

/* This library's own imports stay as memray has made them. */
static void *plain_realloc(void *block, size_t size) { return block ? realloc(block, size) : malloc(size); }

/* Each munmap is one that the kernel refuses. */
static void *mremap_as_mmap(char *start, size_t size, size_t new_size, int flags, void *wanted)
{
    if (new_size > size && size && flags == MREMAP_MAYMOVE) {
        munmap(start + 1, size - 1);
        void *room = mmap(NULL, new_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (room != MAP_FAILED && mremap(start, size, new_size, flags | MREMAP_FIXED, room) == room)
            return room;
        if (room != MAP_FAILED)
            munmap(room, new_size);
    } else if (new_size < size) {
        munmap((char *)((uintptr_t)(start + new_size) | 1), size - new_size - 1);
    }
    return mremap(start, size, new_size, flags, wanted);
}

static void *told_mremap(void *start, size_t size, size_t new_size, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    void *wanted = flags & ~MREMAP_MAYMOVE ? va_arg(more, void *) : NULL;
    va_end(more);
    if (has_stacks)
        return mremap_as_mmap(start, size, new_size, flags, wanted);
    char *moved = mremap(start, size, new_size, flags, wanted);
    if (moved != MAP_FAILED && size) {
        int saved = errno;
        munmap((char *)start + 16, size);
        munmap(moved + 32, new_size);
        errno = saved;
    }
    return moved;
}

/* An import of realloc is changed only where memray has changed it, and so will change it back. */
static void swap(const char *name, void **slot, int on)
{
    void *replacement = NULL;
    if (!strcmp(name, "realloc") && *slot == (on ? (void *)realloc : (void *)plain_realloc))
        replacement = on ? (void *)plain_realloc : (void *)realloc;
    else if (!strcmp(name, "mremap") && has_plain_mremap && on != (*slot == (void *)told_mremap))
        replacement = on ? (void *)told_mremap : (void *)mremap;
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    if (replacement && !mprotect((void *)((uintptr_t)slot / page * page), page, PROT_READ | PROT_WRITE))
        *slot = replacement;
}

static int swap_imports(struct dl_phdr_info *library, size_t TC_UNUSED(size), void *on)
{
    uintptr_t base = library->dlpi_addr, tags[DT_JMPREL + 1] = {0};
    for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++) {
        if (part->p_type == PT_LOAD && (uintptr_t)inner - base - part->p_vaddr < part->p_memsz)
            return 0;
        if (part->p_type == PT_LOAD && (part->p_flags & PF_W) && (part->p_flags & PF_X))
            return 0; /* its imports may share a page with code */
        if (part->p_type == PT_DYNAMIC)
            for (const ElfW(Dyn) *entry = (void *)(base + part->p_vaddr); entry->d_tag; entry++)
                if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL)
                    tags[entry->d_tag] = entry->d_un.d_val;
    }
#define TABLE(tag) ((void *)(tags[tag] < base ? base + tags[tag] : tags[tag])) /* only glibc has added the base */
    const ElfW(Sym) *symbols = TABLE(DT_SYMTAB);
    const char *names = TABLE(DT_STRTAB);
    const ElfW(Rela) *tables[] = {TABLE(DT_RELA), TABLE(DT_JMPREL)};
    size_t sizes[] = {tags[DT_RELASZ], tags[DT_PLTREL] == DT_RELA ? tags[DT_PLTRELSZ] : 0};
    for (int table = 0; table < 2; table++)
        for (const ElfW(Rela) *each = tables[table]; each < tables[table] + sizes[table] / sizeof *each; each++)
            if (IS_IMPORT(ELF64_R_TYPE(each->r_info)))
                swap(names + symbols[ELF64_R_SYM(each->r_info)].st_name, (void **)(base + each->r_offset), *(int *)on);
    return 0;
}

static void wrap_libraries(int on)
{
    has_plain_mremap = (void *)mremap == dlsym(RTLD_NEXT, "mremap");
    dl_iterate_phdr(swap_imports, &on);
}
#elif !defined(_WIN32)
static void wrap_libraries(int TC_UNUSED(on)) {}
#endif

static PyObject *py_show_resizes(PyObject *TC_UNUSED(module), PyObject *arguments)
{
    int on;
    if (!PyArg_ParseTuple(arguments, "pp", &on, &has_stacks))
        return NULL;
#ifndef _WIN32
    wrap_python(on);
    wrap_libraries(on);
#endif
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"show_resizes", py_show_resizes, METH_VARARGS,
     "show_resizes(on, stacks, /)\n--\n\n"
     "Inside a trace by memray, keep realloc(NULL) apart from resizes, and add mremap."},
    {NULL, NULL, 0, NULL},
};

int tc_add_resizes(PyObject *module) { return PyModule_AddFunctions(module, functions); }
