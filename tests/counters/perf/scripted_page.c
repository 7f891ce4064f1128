/* Runs the user-space read on a page of the test's making. */
#include <stdint.h>

uint64_t scripted_pmc, scripted_ticks, reads;
uint32_t counter_asked;
void (*during_read)(void);

static uint64_t pmc(uint32_t counter)
{
    counter_asked = counter;
    if (reads++ == 0 && during_read)
        during_read();
    return scripted_pmc;
}

#define TC_PAGE_PMC pmc
#define TC_PAGE_TICKS() scripted_ticks
#include "perf_page.h"

int read_page(tc_page *page, uint64_t *out) { return tc_read_page(page, &out[2], out); }
