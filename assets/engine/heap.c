// The heap's growth, which the host decides. Running out of memory traps, so a script can neither catch it nor carry
// on with half a result.

#define PAGE_BYTES 65536
// A WebAssembly global: it is outside the memory, where no fault in QuickJS can reach it.
// Volatile, as the compiler takes it that `malloc` reads and writes no variable of ours.
#define GLOBAL volatile __attribute__((address_space(1)))

static GLOBAL uintptr_t heap_top, heap_allowed;

static uintptr_t reserve(uintptr_t top) {
    return request(RESERVE, (Text){(const char *)top}, NO_TEXT);
}

static _Noreturn void run_out(void) {
    reserve(UINTPTR_MAX);
    __builtin_trap();
}

// Unlike libc's, this uses the pages that are there before it adds any, so all above the top is still zero.
void *sbrk(intptr_t size) {
    uintptr_t start = heap_top, top = start + size;
    if (top < start)
        run_out();
    if (top > heap_allowed)
        heap_allowed = reserve(top);
    intptr_t missing = top / PAGE_BYTES - __builtin_wasm_memory_size(0);
    if (missing > 0 && __builtin_wasm_memory_grow(0, missing) == SIZE_MAX)
        run_out();
    heap_top = top;
    return (void *)start;
}

// libc's allocator rounds a size up without looking for overflow.
static size_t checked(size_t size) {
    if (size > INT32_MAX)
        run_out();
    return size;
}

static void *heap_malloc(void *opaque, size_t size) { return malloc(checked(size)); }
static void *heap_realloc(void *opaque, void *block, size_t size) { return realloc(block, checked(size)); }
static void heap_free(void *opaque, void *block) { free(block); }
// QuickJS has checked the product for overflow.
static void *heap_calloc(void *opaque, size_t count, size_t size) { return calloc(1, checked(count * size)); }

static const JSMallocFunctions heap_functions = {
    heap_calloc, heap_malloc, heap_free, heap_realloc, js__malloc_usable_size,
};
