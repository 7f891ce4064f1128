/* Preloaded into a program of TC_BENCH blocks, in a run apart from the timing, to see what it allocates.
 *
 * Each function passes its call on to the program's own allocator. The tracer writes its address over the value of
 * TRUECYCLES_HEAP, where truecycles_main.c finds it with nothing to link.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BEGIN, END, PAUSE, RESUME };

typedef struct {
    uintptr_t address;
    int64_t size, own, batch; /* `own` bytes of it are that batch's */
} Block;

static struct {
    Block *blocks; /* a hash table with linear probing */
    size_t slots, used;
    int64_t batch, live, held, peak, allocations;
    char locked, counting;
} heap;

/* Set while the real allocator runs, since what that allocates for itself is not the program's. */
static __thread int inside __attribute__((tls_model("initial-exec")));

static void lock(void)
{
    while (__atomic_test_and_set(&heap.locked, __ATOMIC_ACQUIRE))
        sched_yield();
}

static void unlock(void) { __atomic_clear(&heap.locked, __ATOMIC_RELEASE); }

static size_t home(uintptr_t address) { return (address * 0x9E3779B97F4A7C15u >> 24) & (heap.slots - 1); }

static Block *slot_for(uintptr_t address)
{
    size_t slot = home(address);
    while (heap.blocks[slot].address && heap.blocks[slot].address != address)
        slot = (slot + 1) & (heap.slots - 1);
    return heap.blocks + slot;
}

static void make_room(void)
{
    Block *old = heap.blocks;
    size_t slots = heap.slots;
    if (2 * heap.used < slots)
        return;
    heap.slots = slots ? 4 * slots : 4096;
    heap.blocks = (Block *)syscall(SYS_mmap, 0L, heap.slots * sizeof(Block), (long)(PROT_READ | PROT_WRITE),
                                   (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L);
    for (size_t slot = 0; slot < slots; slot++)
        if (old[slot].address)
            *slot_for(old[slot].address) = old[slot];
    syscall(SYS_munmap, old, slots * sizeof(Block));
}

/* Returns how many of its bytes were there before this batch. */
static int64_t forget(void *address)
{
    int64_t older = 0;
    if (inside || !address)
        return 0;
    lock();
    Block *block = heap.slots ? slot_for((uintptr_t)address) : NULL;
    if (block && block->address) {
        int64_t own = block->batch == heap.batch ? block->own : 0;
        size_t mask = heap.slots - 1, hole = (size_t)(block - heap.blocks);
        older = block->size - own, heap.live -= block->size, heap.held -= own, heap.used--;
        for (size_t slot = (hole + 1) & mask; heap.blocks[slot].address; slot = (slot + 1) & mask) {
            if (((slot - home(heap.blocks[slot].address)) & mask) >= ((slot - hole) & mask)) {
                heap.blocks[hole] = heap.blocks[slot];
                hole = slot;
            }
        }
        heap.blocks[hole].address = 0;
    }
    unlock();
    return older;
}

static void *note(void *address, size_t size, int64_t older)
{
    if (inside || !address || address == MAP_FAILED)
        return address;
    forget(address); /* it may have been freed in a way that is not traced */
    lock();
    make_room();
    int64_t own = heap.counting && (int64_t)size > older ? (int64_t)size - older : 0;
    *slot_for((uintptr_t)address) = (Block){(uintptr_t)address, (int64_t)size, own, heap.batch};
    heap.used++, heap.live += (int64_t)size, heap.held += own, heap.allocations += heap.counting;
    heap.peak = heap.held > heap.peak ? heap.held : heap.peak;
    unlock();
    return address;
}

static void control(int what, int64_t *figures)
{
    lock();
    heap.counting = what == BEGIN || what == RESUME;
    if (what == BEGIN)
        heap.batch++, heap.held = heap.peak = heap.allocations = 0;
    if (what == END)
        figures[0] = heap.peak, figures[1] = heap.allocations, figures[2] = heap.live;
    unlock();
}

static __attribute__((constructor)) void announce(void)
{
    char *value = getenv("TRUECYCLES_HEAP");
    for (int digit = 0; value && strlen(value) == 16 && digit < 16; digit++)
        value[digit] = "0123456789abcdef"[(uint64_t)(uintptr_t)control >> (60 - 4 * digit) & 15];
    unsetenv("LD_PRELOAD"); /* its children are not traced */
}

/* NULL if dlsym itself is asking, which it can bear. */
static void *next(void **kept, const char *name)
{
    static __thread volatile int looking __attribute__((tls_model("initial-exec")));
    if (!*kept && !looking) {
        looking = 1;
        *kept = dlsym(RTLD_NEXT, name);
        looking = 0;
    }
    return *kept;
}

static void leave(int *unused) { (void)unused, inside--; }

/* The real function's result. The cleanup also runs if that throws. */
#define REAL(name, none, ...)                                                                        \
    ({                                                                                               \
        static void *kept;                                                                           \
        int entered __attribute__((cleanup(leave))) = ++inside;                                      \
        next(&kept, #name) ? ((__typeof__(&name))kept)(__VA_ARGS__) : none;                          \
    })

void *malloc(size_t size) { return note(REAL(malloc, NULL, size), size, 0); }
void *calloc(size_t count, size_t size) { return note(REAL(calloc, NULL, count, size), count * size, 0); }
void *memalign(size_t align, size_t size) { return note(REAL(memalign, NULL, align, size), size, 0); }
void *aligned_alloc(size_t align, size_t size) { return note(REAL(aligned_alloc, NULL, align, size), size, 0); }

int posix_memalign(void **block, size_t align, size_t size)
{
    int error = REAL(posix_memalign, 1, block, align, size);
    note(error ? NULL : *block, size, 0);
    return error;
}

void *realloc(void *block, size_t size)
{
    int64_t older = forget(block);
    return note(REAL(realloc, NULL, block, size), size, older);
}

void free(void *block)
{
    forget(block);
    REAL(free, (void)0, block);
}

/* An allocator may map memory while dlsym is still looking for it, so these go straight to the kernel. */
void *mmap(void *wanted, size_t size, int access, int flags, int file, off_t offset)
{
    return note((void *)syscall(SYS_mmap, wanted, size, (long)access, (long)flags, (long)file, offset), size, 0);
}

void *mmap64(void *, size_t, int, int, int, int64_t) __attribute__((alias("mmap")));

int munmap(void *start, size_t size)
{
    forget(start);
    return (int)syscall(SYS_munmap, start, size);
}

void *mremap(void *start, size_t size, size_t new_size, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    void *wanted = flags & ~MREMAP_MAYMOVE ? va_arg(more, void *) : NULL;
    va_end(more);
    void *moved = (void *)syscall(SYS_mremap, start, size, new_size, (long)flags, wanted);
    return note(moved, new_size, moved == MAP_FAILED || !size ? 0 : forget(start));
}

/* C++'s operators, which allocators such as jemalloc define without calling malloc. No form has more arguments. */
#define NEW(name)                                                                                    \
    void *name(size_t size, size_t second, size_t third)                                             \
    {                                                                                                \
        return note(REAL(name, NULL, size, second, third), size, 0);                                 \
    }
#define DELETE(name)                                                                                 \
    void name(void *block, size_t second, size_t third)                                              \
    {                                                                                                \
        static void *kept;                                                                           \
        forget(block);                                                                               \
        ((__typeof__(&name))next(&kept, #name))(block, second, third);                               \
    }
#define FORMS(DEFINE, name)                                                                          \
    DEFINE(name) DEFINE(name##RKSt9nothrow_t) DEFINE(name##St11align_val_t) DEFINE(name##St11align_val_tRKSt9nothrow_t)

FORMS(NEW, _Znwm)
FORMS(NEW, _Znam)
FORMS(DELETE, _ZdlPv)
FORMS(DELETE, _ZdaPv)
DELETE(_ZdlPvm)
DELETE(_ZdaPvm)
DELETE(_ZdlPvmSt11align_val_t)
DELETE(_ZdaPvmSt11align_val_t)
