// Copying, comparing and searching, for the short strings that rows are made of. Each `memory.copy` is a call into
// wasmtime, which costs more than moving a few bytes does, and libc compares and searches one byte at a time.
#include <stdint.h>
#include <string.h>
#include <wasm_simd128.h>

#define INLINE static inline __attribute__((always_inline))

// The first and the last `part` bytes, which may overlap.
#define COPY_ENDS(part) \
    (__builtin_memcpy(to, from, part), __builtin_memcpy(to + size - part, from + size - part, part))

INLINE void *copy_bytes(void *to, const void *from, size_t size) {
    if (__builtin_constant_p(size) || size > 32)
        __builtin_memcpy(to, from, size);
    else if (size >= 16)
        COPY_ENDS(16);
    else if (size >= 8)
        COPY_ENDS(8);
    else if (size >= 4)
        COPY_ENDS(4);
    else if (size >= 2)
        COPY_ENDS(2);
    else if (size)
        __builtin_memcpy(to, from, 1);
    return to;
}

INLINE int compare_bytes(const void *first, const void *second, size_t size) {
    const uint8_t *a = first, *b = second, *end = a + size;
    for (; end - a >= 8 && !__builtin_memcmp(a, b, 8); a += 8)
        b += 8;
    for (; a < end; a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

INLINE void *find_byte(const void *start, int byte, size_t size) {
    const uint8_t *at = start, *end = at + size;
    for (; end - at >= 16; at += 16) {
        int found = wasm_i8x16_bitmask(wasm_i8x16_eq(wasm_v128_load(at), wasm_i8x16_splat(byte)));
        if (found)
            return (void *)(at + __builtin_ctz(found));
    }
    for (; at < end; at++)
        if (*at == (uint8_t)byte)
            return (void *)at;
    return NULL;
}

#define memcpy copy_bytes
#define memcmp compare_bytes
#define memchr find_byte
