/* truecycles_bench.h: benchmarks in C and C++, for `truecycles cc` and `truecycles.compile`.
 *
 *     TC_BENCH(checksum) {
 *         size_t size = tc_size(4096);          untimed set-up
 *         unsigned char *data = make_data(size);
 *         TC_LOOP { tc_keep(checksum(data, size)); }
 *         free(data);                           untimed too
 *     }
 *
 * `truecycles cc` builds such a file. Another build system links it with truecycles_main.c.
 * It needs GCC or Clang, and C99 or C++11. Names that start with tc__ or TC__ are private.
 */
#ifndef TRUECYCLES_BENCH_H
#define TRUECYCLES_BENCH_H

#include <stddef.h>
#include <stdint.h>

#ifndef __GNUC__
#error "truecycles_bench.h needs GCC or Clang"
#endif

#ifdef __cplusplus
#define TC__EXPORT extern "C" __attribute__((visibility("default")))
#else
#define TC__EXPORT extern __attribute__((visibility("default")))
#endif
#define TC__INLINE static __inline__ __attribute__((always_inline, unused))
#define TC__TEXT(word) #word

/* Each loop notes where its counter is stepped, so that the harness can see whether that is all it does. */
#ifdef __ELF__
extern const int32_t tc__first_mark[] __asm__("__start_tc_loops") __attribute__((weak, visibility("hidden")));
extern const int32_t tc__last_mark[] __asm__("__stop_tc_loops") __attribute__((weak, visibility("hidden")));
#define TC__MARKS tc__first_mark, tc__last_mark
#define TC__MARK(id) "7292: .pushsection tc_loops, \"a?\"; .balign 4; .long 7292b - ., " #id "; .popsection"
#else
#define TC__MARKS NULL, NULL
#define TC__MARK(id) ""
#endif

struct tc__benchmark {
    const char *about;
    void (*function)(void);
    struct tc__benchmark *next;
};

/* truecycles_main.c fills in the functions. */
struct tc__link {
    uint64_t (*next_batch)(uint64_t left, int loop);
    void (*pause)(void), (*resume)(void);
    uint64_t size, size_was_read;
    double items;
    const int32_t *first_mark, *last_mark;
    struct tc__benchmark *benchmarks;
};
TC__EXPORT struct tc__link tc__harness;
__attribute__((weak)) struct tc__link tc__harness = {NULL, NULL, NULL, 0, 0, 1, TC__MARKS, NULL};

/* Defines a benchmark. Its body runs once, and holds one TC_LOOP. */
#define TC_BENCH(name) TC__BENCH(tc_bench_##name, tc__enrol_##name, #name, __COUNTER__)
#define TC__BENCH(function, enrol, name, order)                                                      \
    TC__EXPORT void function(void);                                                                  \
    static __attribute__((constructor)) void enrol(void)                                             \
    {                                                                                                \
        static struct tc__benchmark own = {"\001TC_BENCH " TC__TEXT(order) " " name, function, NULL}; \
        own.next = tc__harness.benchmarks;                                                           \
        tc__harness.benchmarks = &own;                                                               \
    }                                                                                                \
    void function(void)

/* Repeats the statement after it, which is what is timed. The function rests here between batches.
 * The compiler cannot see the count, so it cannot merge iterations. */
#define TC_LOOP TC__LOOP(__COUNTER__)
#define TC__LOOP(id)                                                                                 \
    for (uint64_t tc__left = 0; __builtin_expect((tc__left = tc__harness.next_batch(tc__left, id)) != 0, 1);) \
        for (; __builtin_expect(tc__left != 0, 1);                                                   \
             __extension__({ __asm__ __volatile__(TC__MARK(id) : "+r"(tc__left)); }), --tc__left)

/* Inside TC_LOOP: the statement after it runs in every iteration, and is not counted. */
#define TC_UNTIMED TC__UNTIMED(__COUNTER__)
#define TC__UNTIMED(id) TC__ONCE(TC__JOIN(tc__once_, id))
#define TC__JOIN(first, second) first##second
#define TC__ONCE(once) for (int once __attribute__((cleanup(tc__resume))) = (tc__harness.pause(), 1); once; once = 0)
TC__INLINE void tc__resume(int *once)
{
    (void)once;
    tc__harness.resume();
}

/* The size that a sweep asks for, or else `usual`. The compiler cannot see which. */
TC__INLINE size_t tc_size(size_t usual)
{
    tc__harness.size_was_read = 1;
    return tc__harness.size ? tc__harness.size : usual;
}

/* Call it in the set-up, to have every figure divided by the items that one iteration handles. */
#define tc_items(count) ((void)(tc__harness.items = (double)(count)))

/* Memory may have been read and changed: earlier stores are made, and later loads are made again.
 * That covers a local array or a new block only once its address has gone through tc_keep. */
TC__INLINE void tc_clobber(void) { __asm__ __volatile__("" : : : "memory"); }

#if defined(__x86_64__)
#define TC__VECTOR "x"
#elif defined(__aarch64__)
#define TC__VECTOR "w"
#else
#define TC__VECTOR "m"
#endif

/* Runs STEP on a value in the kind of register that already holds it, so that no instruction is added. */
#define TC__BY_KIND(STEP, OTHERWISE)                                                                 \
    if (floating && size == 4) STEP(float, TC__VECTOR, )                                             \
    else if (floating && size == 8) STEP(double, TC__VECTOR, )                                       \
    else if (size == 1) STEP(uint8_t, "r", "n")                                                      \
    else if (size == 2) STEP(uint16_t, "r", "n")                                                     \
    else if (size == 4) STEP(uint32_t, "r", "n")                                                     \
    else if (size == 8) STEP(uint64_t, "r", "n")                                                     \
    else if (size == 16) STEP(tc__128_bits, TC__VECTOR, )                                            \
    TC__IF_AVX(else if (size == 32) STEP(tc__256_bits, "x", ))                                       \
    TC__IF_AVX512(else if (size == 64) STEP(tc__512_bits, "v", ))                                    \
    else OTHERWISE
typedef float tc__128_bits __attribute__((vector_size(16)));
#ifdef __AVX__
typedef float tc__256_bits __attribute__((vector_size(32)));
#define TC__IF_AVX(...) __VA_ARGS__
#else
#define TC__IF_AVX(...)
#endif
#ifdef __AVX512F__
typedef float tc__512_bits __attribute__((vector_size(64)));
#define TC__IF_AVX512(...) __VA_ARGS__
#else
#define TC__IF_AVX512(...)
#endif

#define TC__READ(type, place, constant)                                                              \
    {                                                                                                \
        type copy;                                                                                   \
        __builtin_memcpy(&copy, value, size < sizeof copy ? size : sizeof copy);                     \
        __asm__ __volatile__("" : : place constant(copy) : "memory");                                \
    }
#define TC__CHANGE(type, place, constant)                                                            \
    {                                                                                                \
        type copy;                                                                                   \
        __builtin_memcpy(&copy, value, size < sizeof copy ? size : sizeof copy);                     \
        __asm__ __volatile__("" : "+" place(copy));                                                  \
        __builtin_memcpy(value, &copy, size < sizeof copy ? size : sizeof copy);                     \
    }

TC__INLINE void tc__keep(const void *value, size_t size, int floating)
{
    TC__BY_KIND(TC__READ, __asm__ __volatile__("" : : "r"(value) : "memory");)
}

TC__INLINE void tc__hide(void *value, size_t size, int floating)
{
    TC__BY_KIND(TC__CHANGE, __asm__ __volatile__("" : : "r"(value) : "memory");)
}

/* tc_keep(value): the value counts as used, so it is computed. It is a tc_clobber too.
 * tc_hide(variable): the variable counts as changed, so nothing is worked out from it in advance. */
#ifdef __cplusplus
template <class T> struct tc__kind { enum { floating = 0 }; };
template <> struct tc__kind<float> { enum { floating = 1 }; };
template <> struct tc__kind<double> { enum { floating = 1 }; };

template <class T> TC__INLINE void tc_keep(const T &value)
{
    tc__keep(const_cast<const char *>(&reinterpret_cast<const volatile char &>(value)), sizeof value,
             tc__kind<T>::floating);
}

template <class T, size_t N> TC__INLINE void tc_keep(const T (&array)[N]) { tc_keep(&array[0]); }

template <class T> TC__INLINE void tc_hide(T &variable)
{
    tc__hide(const_cast<char *>(&reinterpret_cast<volatile char &>(variable)), sizeof variable,
             tc__kind<T>::floating);
}

template <class T> TC__INLINE void tc_hide(const T &)
{
    static_assert(sizeof(T) == 0, "tc_hide needs a variable that is not const: hide a copy of it");
}
#else
#define TC__IS_FLOATING(variable)                                                                    \
    (__builtin_types_compatible_p(__typeof__(variable), float) |                                     \
     __builtin_types_compatible_p(__typeof__(variable), double))
#define TC__IS_CONST(variable) __builtin_types_compatible_p(__typeof__(&(variable)), __typeof__(variable) const *)
#define tc_keep(...)                                                                                 \
    __extension__({                                                                                  \
        __auto_type tc__value = ((void)0, (__VA_ARGS__));                                            \
        tc__keep(&tc__value, sizeof tc__value, TC__IS_FLOATING(tc__value));                          \
    })
#define tc_hide(variable)                                                                            \
    __extension__({                                                                                  \
        struct tc__check {                                                                           \
            int tc_hide_needs_a_variable_that_is_not_const : TC__IS_CONST(variable) ? -1 : 1;        \
        };                                                                                           \
        tc__hide((void *)(uintptr_t)&(variable), sizeof(variable), TC__IS_FLOATING(variable));       \
    })
#endif

#endif
