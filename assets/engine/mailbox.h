// What passes between the driver and sandbox/engine/instance.py, which has the same layout.

// UTF-8 that a NUL follows.
typedef struct {
    const char *bytes;
    size_t size;
} Text;

typedef struct __attribute__((packed, aligned(4))) {
    // From the host:
    char *input;
    size_t input_size;
    uintptr_t top;     // of the heap; it also goes back
    uintptr_t allowed; // how far the heap may grow without asking
    size_t collect_at; // the heap's size at the first collection of garbage; 0 leaves that as it is
    uint64_t random_state;
    // To the host:
    size_t pages;
    Text output;
    char *log; // kept outside JavaScript, so that the host can still read it after a trap
    size_t log_size;
    size_t log_capacity;
} Mailbox;

static Mailbox *const mailbox = (Mailbox *)16;
