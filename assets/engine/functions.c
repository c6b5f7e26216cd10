// The arguments of sandbox/runtime/boot.js, which says what each does. Only the runtime can call them.
#include <ctype.h>
#include <unistd.h>

#define BOOT_NAME "runtime:boot"
// QuickJS fills `argv` with undefined up to three.
#define FUNCTION(name) static JSValue runtime_##name(JSContext *ctx, JSValue this, int argc, JSValue *argv)

static void copy_answer(const void *destination) {
    request(COPY_ANSWER, (Text){destination}, NO_TEXT);
}

static Text text_of(JSContext *ctx, JSValue value) {
    Text text;
    text.bytes = JS_ToCStringLen(ctx, &text.size, value);
    if (!text.bytes)
        __builtin_trap();
    return text;
}

// The bytes that the first two arguments give the address and the size of.
static Text text_at(JSValue *argv) {
    return (Text){(const char *)JS_VALUE_GET_INT(argv[0]), JS_VALUE_GET_INT(argv[1])};
}

static JSValue answer_as_text(JSContext *ctx, size_t size) {
    char *bytes = heap_malloc(NULL, size + 1);
    copy_answer(bytes);
    JSValue text = JS_NewStringLen(ctx, bytes, size);
    free(bytes);
    return text;
}

FUNCTION(parse) {
    Text json = text_at(argv);
    return JS_ParseJSON(ctx, json.bytes, json.size, BOOT_NAME);
}

FUNCTION(text) {
    Text text = text_at(argv);
    return JS_NewStringLen(ctx, text.bytes, text.size);
}

static bool holds_long_integer(Text json) {
    enum { LONG = 16 };
    // Any run of 16 digits covers one of every sixteenth byte, so only those are looked at first.
    for (size_t at = LONG - 1; at < json.size; at += LONG) {
        if (!isdigit(json.bytes[at]))
            continue;
        size_t from = at;
        while (from > 0 && isdigit(json.bytes[from - 1]))
            from--;
        while (isdigit(json.bytes[at]))
            at++;
        // After a dot the digits are a fraction, and after a quote they are text.
        if (at - from >= LONG && (from == 0 || (json.bytes[from - 1] != '.' && json.bytes[from - 1] != '"')))
            return true;
    }
    return false;
}

FUNCTION(has_long_integer) {
    if (JS_IsNumber(argv[0]))
        return JS_NewBool(ctx, holds_long_integer(text_at(argv)));
    Text json = text_of(ctx, argv[0]);
    bool found = holds_long_integer(json);
    JS_FreeCString(ctx, json.bytes);
    return JS_NewBool(ctx, found);
}

FUNCTION(evaluate) {
    Text source = text_of(ctx, argv[0]), name = text_of(ctx, argv[1]);
    JSValue value = JS_Eval(ctx, source.bytes, source.size, name.bytes, JS_EVAL_TYPE_GLOBAL);
    JS_FreeCString(ctx, source.bytes);
    JS_FreeCString(ctx, name.bytes);
    return value;
}

FUNCTION(drain) {
    JSContext *of_job;
    int status;
    while ((status = JS_ExecutePendingJob(JS_GetRuntime(ctx), &of_job)) > 0) {
    }
    return status ? JS_EXCEPTION : JS_UNDEFINED;
}

FUNCTION(log) {
    Text line = text_of(ctx, argv[0]);
    size_t total = mailbox->log_size + line.size;
    if (total > mailbox->log_capacity) {
        mailbox->log = heap_realloc(NULL, mailbox->log, 2 * total);
        mailbox->log_capacity = 2 * total;
    }
    memcpy(mailbox->log + mailbox->log_size, line.bytes, line.size);
    mailbox->log_size = total;
    JS_FreeCString(ctx, line.bytes);
    return JS_UNDEFINED;
}

FUNCTION(ask) {
    char room[512];
    Text question = text_of(ctx, argv[0]);
    size_t size = request(ASK, question, (Text){room, sizeof room});
    JS_FreeCString(ctx, question.bytes);
    return size <= sizeof room ? JS_NewStringLen(ctx, room, size) : answer_as_text(ctx, size);
}

FUNCTION(clock) {
    return JS_NewNumber(ctx, js__gettimeofday_us() / 1e3);
}

// SplitMix64, on a state that the host seeds at every step.
FUNCTION(random) {
    uint64_t x = mailbox->random_state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return JS_NewNumber(ctx, ((x ^ x >> 31) >> 11) * 0x1p-53);
}

FUNCTION(random_word) {
    int32_t word;
    if (getentropy(&word, sizeof word))
        __builtin_trap();
    return JS_NewInt32(ctx, word);
}

FUNCTION(promise_state) {
    return JS_NewInt32(ctx, JS_PromiseState(ctx, argv[0]));
}

FUNCTION(promise_result) {
    return JS_PromiseResult(ctx, argv[0]);
}

FUNCTION(make_absent) {
    JS_SetIsHTMLDDA(ctx, argv[0]);
    return JS_UNDEFINED;
}

FUNCTION(set_object_prototype) {
    JS_SetClassProto(ctx, JS_GetClassID(argv[0]), JS_DupValue(ctx, argv[0]));
    return JS_UNDEFINED;
}

FUNCTION(work) {
    bool is_text = !JS_IsObject(argv[1]);
    Text data;
    if (is_text)
        data = text_of(ctx, argv[1]);
    else if (!(data.bytes = (const char *)JS_GetUint8Array(ctx, &data.size, argv[1])))
        return JS_EXCEPTION;
    Text asked = text_of(ctx, argv[0]);
    ptrdiff_t size = request(WORK, asked, data);
    JS_FreeCString(ctx, asked.bytes);
    if (is_text)
        JS_FreeCString(ctx, data.bytes);

    if (size < 0)
        return JS_Throw(ctx, answer_as_text(ctx, -1 - size));
    if (JS_ToBool(ctx, argv[2]))
        return answer_as_text(ctx, size);
    JSValue bytes = JS_NewUint8ArrayCopy(ctx, NULL, size);
    if (JS_IsException(bytes))
        __builtin_trap();
    copy_answer(JS_GetUint8Array(ctx, &data.size, bytes));
    return bytes;
}

bool met_odd_number; // see settings.h

FUNCTION(stringify_plain) {
    // Each level of nesting takes at least 64 bytes of stack, so this much lets none reach the limit of 500.
    size_t in_use = DATA_START - (uintptr_t)__builtin_frame_address(0);
    JS_SetMaxStackSize(JS_GetRuntime(ctx), min_uint32(in_use + 400 * 64, SCRIPT_STACK_BYTES));
    met_odd_number = false;
    JSValue json = JS_JSONStringify(ctx, argv[0], JS_UNDEFINED, JS_UNDEFINED);
    JS_SetMaxStackSize(JS_GetRuntime(ctx), SCRIPT_STACK_BYTES);
    if (!met_odd_number || JS_IsException(json))
        return json;
    JS_FreeValue(ctx, json);
    return JS_UNDEFINED;
}

static JSCFunction *const runtime_functions[] = {
    runtime_parse,
    runtime_text,
    runtime_has_long_integer,
    runtime_evaluate,
    runtime_drain,
    runtime_log,
    runtime_ask,
    runtime_clock,
    runtime_random,
    runtime_random_word,
    runtime_promise_state,
    runtime_promise_result,
    runtime_make_absent,
    runtime_set_object_prototype,
    runtime_work,
    runtime_stringify_plain,
};
