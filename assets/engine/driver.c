// Stands between the host and QuickJS, so that a whole step is one call from Python.
//
// Linear memory:   16  the mailbox, which sandbox/engine/instance.py reads and writes
//                1024  the inbox, for a small input
//               1 MiB  the C stack grows down from here; above are the static data and the heap
#include "cutils.h"
#include "quickjs.h"

#define EXPORT(name) __attribute__((export_name(#name))) name

#define DATA_START 0x100000
#define SCRIPT_STACK_BYTES 0xc0000
#define SPARE_STACK_BYTES 0x8000
// Room for most scripts, so that the memory need not grow and the instance can be reset.
#define ROOMY_PAGES 512

#include "mailbox.h"
#include "heap.c"
#include "functions.c"

static JSRuntime *runtime;
static JSContext *context;
static JSValue step_function, rejection_function;

static void track_rejection(JSContext *ctx, JSValue promise, JSValue reason, bool handled, void *opaque) {
    // The stack may be full, and a rejection must be noted all the same.
    JS_SetMaxStackSize(runtime, SCRIPT_STACK_BYTES + SPARE_STACK_BYTES);
    JSValue given[] = {promise, JS_NewBool(ctx, handled)};
    if (JS_IsException(JS_Call(ctx, rejection_function, JS_UNDEFINED, 2, given)))
        __builtin_trap();
    JS_SetMaxStackSize(runtime, SCRIPT_STACK_BYTES);
}

static void put_output(JSValue value) {
    mailbox->output = text_of(context, value);
    JS_FreeValue(context, value);
}

static void enter(void) {
    heap_top = mailbox->top;
    heap_allowed = mailbox->allowed;
}

static void leave(void) {
    mailbox->top = heap_top;
    mailbox->pages = __builtin_wasm_memory_size(0);
}

// ---- Entry points. Each takes its arguments from the mailbox.

// Runs once a process, on the source of runtime/boot.js. The memory that it leaves is the pristine image.
void EXPORT(boot)(void) {
    extern void _initialize(void);
    extern char __heap_end;
    enter();
    heap_top = (uintptr_t)&__heap_end;
    _initialize();
    __builtin_wasm_memory_grow(0, ROOMY_PAGES);
    runtime = JS_NewRuntime2(&heap_functions, NULL);
    context = JS_NewContext(runtime);
    JS_SetMaxStackSize(runtime, SCRIPT_STACK_BYTES);

    JSValue given[countof(runtime_functions)];
    for (int i = 0; i < countof(given); i++)
        given[i] = JS_NewCFunction(context, runtime_functions[i], "", 3);
    JSValue boot = JS_Eval(context, mailbox->input, mailbox->input_size, BOOT_NAME, JS_EVAL_TYPE_GLOBAL);
    JSValue taken = JS_Call(context, boot, JS_UNDEFINED, countof(given), given);
    if (JS_IsException(taken)) {
        put_output(JS_GetException(context));
    } else {
        step_function = JS_GetPropertyUint32(context, taken, 0);
        rejection_function = JS_GetPropertyUint32(context, taken, 1);
    }
    JS_SetHostPromiseRejectionTracker(runtime, track_rejection, NULL);
    JS_RunGC(runtime);
    leave();
}

// Finds room for an input that is too large for the inbox.
void EXPORT(allocate)(void) {
    enter();
    mailbox->input = heap_malloc(NULL, mailbox->input_size);
    leave();
}

void EXPORT(step)(void) {
    enter();
    char *input = mailbox->input;
    JS_FreeCString(context, mailbox->output.bytes);
    mailbox->output = NO_TEXT;
    mailbox->log_size = 0;
    if (mailbox->collect_at)
        JS_SetGCThreshold(runtime, mailbox->collect_at);
    JSValue where[] = {JS_NewInt32(context, (uintptr_t)input), JS_NewInt32(context, mailbox->input_size)};
    JSValue report = JS_Call(context, step_function, JS_UNDEFINED, 2, where);
    if (!JS_IsException(report))
        put_output(report);
    if ((uintptr_t)input >= DATA_START)
        free(input);
    leave();
}

// Zeroes the inbox, the stack, and the heap from `input` to its top. It must keep nothing on the stack itself.
void EXPORT(wipe)(void) {
    typedef uint64_t Line __attribute__((vector_size(128), aligned(16)));
    enum { SYSTEM_PAGE = 4096 };
    memset(mailbox->input, 0, mailbox->top - (uintptr_t)mailbox->input);
    // A page is read first, so that one which was never written stays unallocated.
    for (uintptr_t page = 0; page < DATA_START; page += SYSTEM_PAGE) {
        Line bits = {0};
        for (uintptr_t at = page; at < page + SYSTEM_PAGE; at += sizeof(Line))
            bits |= *(Line *)at;
        if (__builtin_reduce_or(bits))
            memset((void *)page, 0, SYSTEM_PAGE);
    }
}
