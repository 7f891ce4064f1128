/* Included first by the msvc route. mingw-w64's headers stand in for Microsoft's, and need to see a GNU
 * compiler. Python's headers and ours, which come afterwards, see MSVC. */
#pragma push_macro("_MSC_VER")
#undef _MSC_VER
#include <_mingw.h>
#define __MINGW_IMPORT extern __declspec(dllimport)
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <io.h>
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <wchar.h>
#include <windows.h>
#pragma pop_macro("_MSC_VER")

/* clang declares these as MSVC does, and mingw-w64 otherwise. */
#undef _ReadBarrier
#undef _ReadWriteBarrier
#undef _WriteBarrier
#define _setjmp unused_setjmp
#include <intrin.h>

#undef __GNUC__
