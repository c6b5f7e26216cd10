// The arguments of sandbox/runtime/boot.js, which says what each does. Only the runtime can call them.
#include <sys/random.h>

#include "mailbox.h"

#define BOOT_NAME "runtime:boot"
// QuickJS fills `argv` with undefined up to three.
#define FUNCTION(name) static JSValue runtime_##name(JSContext *ctx, JSValue this, int argc, JSValue *argv)

// Each of these gives the size of an answer, which `host_answer` then copies.
size_t IMPORT(ask)(const char *question, size_t size);
// Or -1 if the run is over; or, negated, 1 more than the size of an error's text.
ptrdiff_t IMPORT(work)(const char *request, size_t request_size, const char *data, size_t size);
void IMPORT(answer)(void *destination);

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
    host_answer(bytes);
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
        if (!is_digit(json.bytes[at]))
            continue;
        size_t from = at;
        while (from > 0 && is_digit(json.bytes[from - 1]))
            from--;
        while (is_digit(json.bytes[at]))
            at++;
        // After a dot the digits are a fraction, and after a quote they are text.
        if (at - from >= LONG && (from == 0 || (json.bytes[from - 1] != '.' && json.bytes[from - 1] != '"')))
            return true;
    }
    return false;
}

FUNCTION(has_long_integer) {
    if (JS_IsNumber(argv[0]))
        return js_bool(holds_long_integer(text_at(argv)));
    Text json = text_of(ctx, argv[0]);
    bool found = holds_long_integer(json);
    JS_FreeCString(ctx, json.bytes);
    return js_bool(found);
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
    while ((status = JS_ExecutePendingJob(ctx->rt, &of_job)) > 0) {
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
    Text question = text_of(ctx, argv[0]);
    size_t size = host_ask(question.bytes, question.size);
    JS_FreeCString(ctx, question.bytes);
    return answer_as_text(ctx, size);
}

FUNCTION(clock) {
    return js_number(js__gettimeofday_us() / 1e3);
}

// SplitMix64, on a state that the host seeds at every step.
FUNCTION(random) {
    uint64_t x = mailbox->random_state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return js_number(((x ^ x >> 31) >> 11) * 0x1p-53);
}

FUNCTION(random_word) {
    int32_t word;
    if (getentropy(&word, sizeof word))
        __builtin_trap();
    return js_int32(word);
}

FUNCTION(promise_state) {
    return js_int32(JS_PromiseState(ctx, argv[0]));
}

FUNCTION(promise_result) {
    return JS_PromiseResult(ctx, argv[0]);
}

FUNCTION(make_absent) {
    JS_SetIsHTMLDDA(ctx, argv[0]);
    return JS_UNDEFINED;
}

FUNCTION(set_object_prototype) {
    JS_SetClassProto(ctx, JS_CLASS_OBJECT, js_dup(argv[0]));
    return JS_UNDEFINED;
}

FUNCTION(work) {
    bool is_text = !JS_IsObject(argv[1]);
    Text data;
    if (is_text)
        data = text_of(ctx, argv[1]);
    else if (!(data.bytes = (const char *)JS_GetUint8Array(ctx, &data.size, argv[1])))
        return JS_EXCEPTION;
    Text request = text_of(ctx, argv[0]);
    ptrdiff_t size = host_work(request.bytes, request.size, data.bytes, data.size);
    JS_FreeCString(ctx, request.bytes);
    if (is_text)
        JS_FreeCString(ctx, data.bytes);

    if (size == -1)
        __builtin_trap();
    if (size < 0)
        return JS_Throw(ctx, answer_as_text(ctx, -1 - size));
    if (JS_ToBool(ctx, argv[2]))
        return answer_as_text(ctx, size);
    JSValue bytes = JS_NewUint8ArrayCopy(ctx, NULL, size);
    if (JS_IsException(bytes))
        __builtin_trap();
    host_answer(JS_GetUint8Array(ctx, &data.size, bytes));
    return bytes;
}

// Deeper data is left to the runtime, which can tell a circle and say where it is.
#define MOST_PLAIN_DEPTH 32

static bool is_plain(JSValue value, JSValue *prototypes, int depth) {
    int tag = JS_VALUE_GET_NORM_TAG(value);
    if (tag == JS_TAG_FLOAT64)
        return fabs(JS_VALUE_GET_FLOAT64(value)) <= MAX_SAFE_INTEGER;
    if (tag != JS_TAG_OBJECT)
        return tag == JS_TAG_INT || tag_is_string(tag) || tag == JS_TAG_BOOL || tag == JS_TAG_NULL || tag == JS_TAG_UNDEFINED;
    if (depth == MOST_PLAIN_DEPTH)
        return false;
    JSObject *object = JS_VALUE_GET_OBJ(value);
    if (object->class_id == JS_CLASS_ARRAY && object->fast_array) {
        for (uint32_t i = 0; i < object->u.array.count; i++)
            if (!is_plain(object->u.array.u.values[i], prototypes, depth + 1))
                return false;
        return true;
    }
    JSShape *shape = object->shape;
    bool is_literal = shape->proto == JS_VALUE_GET_OBJ(prototypes[0]) || shape->proto == JS_VALUE_GET_OBJ(prototypes[1]);
    if (object->class_id != JS_CLASS_OBJECT || !is_literal)
        return false;
    for (int i = 0; i < shape->prop_count; i++)
        if (get_shape_prop(shape)[i].flags & JS_PROP_TMASK || !is_plain(object->prop[i].u.value, prototypes, depth + 1))
            return false;
    return true;
}

FUNCTION(is_plain) {
    return js_bool(is_plain(argv[0], argv + 1, 0));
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
    runtime_is_plain,
};
