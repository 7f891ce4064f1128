// Two sorts in place. Each iteration gets an unsorted input back, outside the timing.
#include <algorithm>
#include <random>
#include <vector>

#include "truecycles_bench.h"

template <class Sort> static void measure(Sort sort)
{
    std::vector<int> data(tc_size(1000));
    std::mt19937 random;
    TC_LOOP {
        TC_UNTIMED { std::generate(data.begin(), data.end(), std::ref(random)); }
        sort(data);
        tc_keep(data.data());
    }
}

TC_BENCH(sort) { measure([](std::vector<int> &data) { std::sort(data.begin(), data.end()); }); }

TC_BENCH(stable_sort) { measure([](std::vector<int> &data) { std::stable_sort(data.begin(), data.end()); }); }
