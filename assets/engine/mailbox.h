// What passes between the driver and sandbox/engine/instance.py, which has the same layout.

// UTF-8 that a NUL follows.
typedef struct {
    const char *bytes;
    size_t size;
} Text;

#define NO_TEXT ((Text){0})

typedef struct __attribute__((packed, aligned(4))) {
    // From the host:
    char *input;
    size_t input_size;
    uintptr_t top;     // of the heap; it also goes back
    uintptr_t allowed; // how far the heap may grow without asking
    size_t collect_at; // the heap's size at the first collection of garbage; 0 leaves that as it is
    uint64_t random_state;
    volatile ptrdiff_t reply; // to a request
    // To the host:
    size_t pages;
    Text output;
    char *log; // kept outside JavaScript, so that the host can still read it after a trap
    size_t log_size;
    size_t log_capacity;
} Mailbox;

static Mailbox *const mailbox = (Mailbox *)16;

typedef enum {
    RESERVE,     // (top): how far the heap may go, given that it must reach that. The host may end the run instead.
    ASK,         // (question, room): the size of the answer from sandbox/questions.py, which is in the room if it fits
    WORK,        // (request, data): the same from sandbox/library; or, negated, 1 more than the size of an error's text
    COPY_ANSWER, // (destination)
} Request;

__attribute__((import_module("host"), import_name("request")))
void host_request(Request, size_t pages, const char *, size_t, const char *, size_t);

static ptrdiff_t read_reply(void) {
    return mailbox->reply;
}

// The host makes the guest's time run out, and wasmtime pauses it where the next function begins. So that call must
// not be inlined.
static ptrdiff_t request(Request kind, Text first, Text second) {
    ptrdiff_t (*volatile after_a_pause)(void) = read_reply;
    host_request(kind, __builtin_wasm_memory_size(0), first.bytes, first.size, second.bytes, second.size);
    return after_a_pause();
}
