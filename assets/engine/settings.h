// Included before each of QuickJS's files, which are compiled as they are published.

// For WebAssembly, which has no computed goto, the interpreter then uses a plain switch.
#define EMSCRIPTEN

// Where QuickJS checks its stack, it also uses some. With most locals in registers, a recursion would otherwise fill
// wasmtime's stack first, and a script could not catch that.
#define __builtin_frame_address(level) ({ char least_frame[64]; (uintptr_t)least_frame; })

// A Map picks a bucket by the low bits of `h`, the key's hash. For small integers those are all zero, so a Map of
// 2,000 ids would be 25 times as slow as one of texts. So high bits are mixed in, in that one function.
// The constant is for the functions that have no `h` of their own.
#include "cutils.h"
static const uint32_t h = 0;
#define hash32(value) (hash32(value) ^ (__builtin_strcmp(__func__, "map_hash_key") ? 0 : h >> 16))

// JSON.stringify asks this of each float and Date, and writes NaN as null without a word. Here it leaves a trace.
#include <math.h>
extern bool met_odd_number;
#undef isfinite
#define isfinite(number) (met_odd_number |= !(fabs(number) < 0x1p53), __builtin_isfinite(number))
