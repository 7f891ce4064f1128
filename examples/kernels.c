/* Two ways to count the set bits of a buffer. Try: truecycles cc examples/kernels.c --compare */
#include <stdlib.h>

#include "truecycles_bench.h"

static uint64_t *random_words(size_t count)
{
    uint64_t *words = (uint64_t *)malloc(count * sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i] = (i + 1) * 0x9E3779B97F4A7C15u;
    tc_keep(words);
    return words;
}

TC_BENCH(bit_by_bit)
{
    size_t count = tc_size(512);
    uint64_t *words = random_words(count);
    tc_items(count);
    TC_LOOP {
        int bits = 0;
        for (size_t i = 0; i < count; i++)
            for (uint64_t word = words[i]; word; word >>= 1)
                bits += word & 1;
        tc_keep(bits);
    }
    free(words);
}

TC_BENCH(builtin)
{
    size_t count = tc_size(512);
    uint64_t *words = random_words(count);
    tc_items(count);
    TC_LOOP {
        int bits = 0;
        for (size_t i = 0; i < count; i++)
            bits += __builtin_popcountll(words[i]);
        tc_keep(bits);
    }
    free(words);
}
