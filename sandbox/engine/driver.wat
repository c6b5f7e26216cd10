;; Stands between the host and QuickJS, so that a whole step is one call from Python.
;;
;; Linear memory:   16  the mailbox, which instance.py reads and writes
;;                 128  what `boot` leaves for every step
;;                1024  the inbox, for a small input
;;               1 MiB  the C stack grows down from here; above are QuickJS's data and the heap
;; Mailbox:  16 input   20 input size   24 top of heap   28 top allowed   32 collection threshold   36 random state (8)
;;           44 pages   48 output       52 output size   56 log           60 log size               64 log capacity
;; Kept:    128 context 132 runtime    136 `step` (8)   144 `trackRejection` (8)    152 scratch (8)    160 file name
;;
;; A JavaScript value is an i64 with its tag in the high half: 0 integer, 1 boolean, 3 undefined, 6 exception.
(module
  (import "host" "reserve" (func $reserve (param i32) (result i32)))
  (import "host" "ask" (func $ask_host (param i32 i32) (result i32)))
  (import "host" "work" (func $work_on_host (param i32 i32 i32 i32) (result i32)))
  (import "host" "answer" (func $copy_answer (param i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock_time_get (param i32 i64 i32) (result i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random_get (param i32 i32) (result i32)))
  (import "quickjs" "memory" (memory $memory 18))
  (import "quickjs" "__indirect_function_table" (table $functions 0 funcref))
  (import "quickjs" "_initialize" (func $initialize))
  (import "quickjs" "qjs_init" (func $init (result i32)))
  (import "quickjs" "qjs_get_context_ptr" (func $get_context (result i32)))
  (import "quickjs" "qjs_get_runtime_ptr" (func $get_runtime (result i32)))
  (import "quickjs" "qjs_set_max_stack_size" (func $set_max_stack_size (param i32)))
  (import "quickjs" "malloc" (func $malloc (param i32) (result i32)))
  (import "quickjs" "realloc" (func $realloc (param i32 i32) (result i32)))
  (import "quickjs" "free" (func $free (param i32)))
  (import "quickjs" "JS_Call" (func $Call (param i32 i64 i64 i32 i32) (result i64)))
  (import "quickjs" "JS_DupValue" (func $DupValue (param i32 i64) (result i64)))
  (import "quickjs" "JS_Eval" (func $Eval (param i32 i32 i32 i32 i32) (result i64)))
  (import "quickjs" "JS_ExecutePendingJob" (func $ExecutePendingJob (param i32 i32) (result i32)))
  (import "quickjs" "JS_FreeCString" (func $FreeCString (param i32 i32)))
  (import "quickjs" "JS_FreeValue" (func $FreeValue (param i32 i64)))
  (import "quickjs" "JS_GetException" (func $GetException (param i32) (result i64)))
  (import "quickjs" "JS_GetPropertyUint32" (func $GetElement (param i32 i64 i32) (result i64)))
  (import "quickjs" "JS_GetUint8Array" (func $GetBytes (param i32 i32 i64) (result i32)))
  (import "quickjs" "JS_NewCFunction2" (func $NewCFunction (param i32 i32 i32 i32 i32 i32) (result i64)))
  (import "quickjs" "JS_NewNumber" (func $NewNumber (param i32 f64) (result i64)))
  (import "quickjs" "JS_NewStringLen" (func $NewString (param i32 i32 i32) (result i64)))
  (import "quickjs" "JS_NewUint8ArrayCopy" (func $NewBytes (param i32 i32 i32) (result i64)))
  (import "quickjs" "JS_ParseJSON" (func $ParseJSON (param i32 i32 i32 i32) (result i64)))
  (import "quickjs" "JS_PromiseResult" (func $PromiseResult (param i32 i64) (result i64)))
  (import "quickjs" "JS_PromiseState" (func $PromiseState (param i32 i64) (result i32)))
  (import "quickjs" "JS_RunGC" (func $RunGC (param i32)))
  (import "quickjs" "JS_SetClassProto" (func $SetClassProto (param i32 i32 i64)))
  (import "quickjs" "JS_SetGCThreshold" (func $SetGCThreshold (param i32 i32)))
  (import "quickjs" "JS_SetHostPromiseRejectionTracker" (func $SetRejectionTracker (param i32 i32 i32)))
  (import "quickjs" "JS_SetIsHTMLDDA" (func $SetIsHTMLDDA (param i32 i64)))
  (import "quickjs" "JS_Throw" (func $Throw (param i32 i64) (result i64)))
  (import "quickjs" "JS_ToCStringLen2" (func $ToCString (param i32 i32 i64 i32) (result i32)))
  (export "memory" (memory $memory))

  (global $undefined i64 (i64.const 0x300000000))
  (global $exception i64 (i64.const 0x600000000))
  ;; The top of the heap that has ever been used, and how far the host lets it go.
  (global $top (mut i32) (i32.const 0))
  (global $allowed (mut i32) (i32.const 0))

  ;; These are appended to QuickJS's function table. From the fifth on, they are the arguments of runtime/boot.js.
  (global $first (mut i32) (i32.const 0))
  (elem $ours func $js_calloc $js_malloc $js_realloc $track_rejection
    $parse $text $has_long_integer $evaluate $drain $log $ask $clock $random $random_word
    $promise_state $promise_result $make_absent $set_object_prototype $work)
  (func $link
    (global.set $first (table.grow $functions (ref.null func) (i32.const 19)))
    (table.init $functions $ours (global.get $first) (i32.const 0) (i32.const 19)))
  (start $link)
  (data (i32.const 160) "runtime:boot\00")

  ;; ---- Allocation. Running out of memory traps, so a script can neither catch it nor carry on with half a result.

  (func $account (param $block i32) (param $size i32) (result i32)
    (local $end i32)
    (local.set $end (select (i32.add (local.get $block) (local.get $size)) (i32.const -1) (local.get $block)))
    (if (i32.gt_u (local.get $end) (global.get $top))
      (then
        (if (i32.gt_u (local.get $end) (global.get $allowed))
          (then
            (global.set $allowed (call $reserve (local.get $end)))
            (if (i32.eqz (global.get $allowed)) (then unreachable))))
        (global.set $top (local.get $end))))
    (local.get $block))

  (func $js_malloc (param $opaque i32) (param $size i32) (result i32)
    (call $account (call $malloc (local.get $size)) (local.get $size)))

  (func $js_realloc (param $opaque i32) (param $block i32) (param $size i32) (result i32)
    (call $account (call $realloc (local.get $block) (local.get $size)) (local.get $size)))

  ;; QuickJS has checked the product for overflow.
  (func $js_calloc (param $opaque i32) (param $count i32) (param $size i32) (result i32)
    (local $block i32)
    (local.set $size (i32.mul (local.get $count) (local.get $size)))
    (local.set $block (call $js_malloc (i32.const 0) (local.get $size)))
    (memory.fill (local.get $block) (i32.const 0) (local.get $size))
    (local.get $block))

  ;; ---- Functions for the runtime. runtime/boot.js says what each does.

  (func $string_of (param $context i32) (param $value i64) (result i32 i32)
    (local $bytes i32)
    (local.set $bytes (call $ToCString (local.get $context) (i32.const 152) (local.get $value) (i32.const 0)))
    (if (i32.eqz (local.get $bytes)) (then unreachable))
    (local.get $bytes)
    (i32.load (i32.const 152)))

  (func $parse (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (call $ParseJSON (local.get $context)
      (i32.load (local.get $arguments)) (i32.load offset=8 (local.get $arguments)) (i32.const 160)))

  (func $text (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (call $NewString (local.get $context) (i32.load (local.get $arguments)) (i32.load offset=8 (local.get $arguments))))

  (func $is_digit (param $at i32) (result i32)
    (i32.lt_u (i32.sub (i32.load8_u (local.get $at)) (i32.const 48)) (i32.const 10)))

  ;; Any run of 16 digits covers one of every sixteenth byte, so only those are looked at first.
  (func $find_long_integer (param $start i32) (param $size i32) (result i32)
    (local $at i32) (local $from i32) (local $end i32) (local $before i32)
    (local.set $end (i32.add (local.get $start) (local.get $size)))
    (local.set $at (i32.add (local.get $start) (i32.const 15)))
    (loop $probe
      (if (i32.ge_u (local.get $at) (local.get $end)) (then (return (i32.const 0))))
      (if (call $is_digit (local.get $at))
        (then
          (local.set $from (local.get $at))
          (loop $back
            (if (i32.and (i32.gt_u (local.get $from) (local.get $start))
                         (call $is_digit (i32.sub (local.get $from) (i32.const 1))))
              (then (local.set $from (i32.sub (local.get $from) (i32.const 1))) (br $back))))
          (loop $forward
            (local.set $at (i32.add (local.get $at) (i32.const 1)))
            (br_if $forward (call $is_digit (local.get $at))))
          ;; After a dot the digits are a fraction, and after a quote they are text.
          (local.set $before (i32.load8_u (i32.sub (local.get $from) (i32.const 1))))
          (if (i32.and (i32.ge_u (i32.sub (local.get $at) (local.get $from)) (i32.const 16))
                (i32.or (i32.eq (local.get $from) (local.get $start))
                  (i32.and (i32.ne (local.get $before) (i32.const 46)) (i32.ne (local.get $before) (i32.const 34)))))
            (then (return (i32.const 1))))))
      (local.set $at (i32.add (local.get $at) (i32.const 16)))
      (br $probe))
    unreachable)

  (func $has_long_integer (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (local $bytes i32) (local $size i32) (local $found i32)
    (if (i32.eqz (i32.load offset=4 (local.get $arguments)))
      (then
        (local.set $found
          (call $find_long_integer (i32.load (local.get $arguments)) (i32.load offset=8 (local.get $arguments)))))
      (else
        (local.set $bytes (local.set $size (call $string_of (local.get $context) (i64.load (local.get $arguments)))))
        (local.set $found (call $find_long_integer (local.get $bytes) (local.get $size)))
        (call $FreeCString (local.get $context) (local.get $bytes))))
    (i64.or (i64.const 0x100000000) (i64.extend_i32_u (local.get $found))))

  (func $evaluate (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (local $source i32) (local $size i32) (local $name i32) (local $value i64)
    (local.set $source (local.set $size (call $string_of (local.get $context) (i64.load (local.get $arguments)))))
    (local.set $name (drop (call $string_of (local.get $context) (i64.load offset=8 (local.get $arguments)))))
    (local.set $value
      (call $Eval (local.get $context) (local.get $source) (local.get $size) (local.get $name) (i32.const 0)))
    (call $FreeCString (local.get $context) (local.get $source))
    (call $FreeCString (local.get $context) (local.get $name))
    (local.get $value))

  (func $drain (param i32 i64 i32 i32) (result i64)
    (local $status i32)
    (loop $next
      (local.set $status (call $ExecutePendingJob (i32.load (i32.const 132)) (i32.const 152)))
      (br_if $next (i32.gt_s (local.get $status) (i32.const 0))))
    (select (global.get $exception) (global.get $undefined) (local.get $status)))

  ;; The log is kept outside JavaScript so that the host can still read it after a trap.
  (func $log (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (local $bytes i32) (local $size i32) (local $total i32)
    (local.set $bytes (local.set $size (call $string_of (local.get $context) (i64.load (local.get $arguments)))))
    (local.set $total (i32.add (i32.load (i32.const 60)) (local.get $size)))
    (if (i32.gt_u (local.get $total) (i32.load (i32.const 64)))
      (then
        (i32.store (i32.const 64) (i32.shl (local.get $total) (i32.const 1)))
        (i32.store (i32.const 56)
          (call $js_realloc (i32.const 0) (i32.load (i32.const 56)) (i32.load (i32.const 64))))))
    (memory.copy (i32.add (i32.load (i32.const 56)) (i32.load (i32.const 60))) (local.get $bytes) (local.get $size))
    (i32.store (i32.const 60) (local.get $total))
    (call $FreeCString (local.get $context) (local.get $bytes))
    (global.get $undefined))

  (func $ask (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (local $bytes i32) (local $size i32)
    (local.set $bytes (local.set $size (call $string_of (local.get $context) (i64.load (local.get $arguments)))))
    (local.set $size (call $ask_host (local.get $bytes) (local.get $size)))
    (call $FreeCString (local.get $context) (local.get $bytes))
    (call $answer_as_text (local.get $context) (local.get $size)))

  (func $answer_as_text (param $context i32) (param $size i32) (result i64)
    (local $bytes i32) (local $value i64)
    (local.set $bytes (call $js_malloc (i32.const 0) (i32.add (local.get $size) (i32.const 1))))
    (call $copy_answer (local.get $bytes))
    (local.set $value (call $NewString (local.get $context) (local.get $bytes) (local.get $size)))
    (call $free (local.get $bytes))
    (local.get $value))

  ;; The host gives its answer's size; or -1 if the run is over; or, negated, 1 more than the size of an error's text.
  (func $work (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (local $request i32) (local $request_size i32) (local $data i32) (local $size i32) (local $is_text i32) (local $value i64)
    (local.set $request (local.set $request_size (call $string_of (local.get $context) (i64.load (local.get $arguments)))))
    (local.set $value (i64.load offset=8 (local.get $arguments)))
    ;; An object's tag is -1.
    (if (local.tee $is_text (i32.ne (i32.load offset=12 (local.get $arguments)) (i32.const -1)))
      (then (local.set $data (local.set $size (call $string_of (local.get $context) (local.get $value)))))
      (else
        (local.set $data (call $GetBytes (local.get $context) (i32.const 152) (local.get $value)))
        (local.set $size (i32.load (i32.const 152)))))
    (if (local.get $data)
      (then
        (local.set $size
          (call $work_on_host (local.get $request) (local.get $request_size) (local.get $data) (local.get $size)))))
    (call $FreeCString (local.get $context) (local.get $request))
    (if (i32.eqz (local.get $data)) (then (return (global.get $exception))))
    (if (local.get $is_text) (then (call $FreeCString (local.get $context) (local.get $data))))
    (if (i32.eq (local.get $size) (i32.const -1)) (then unreachable))
    (if (i32.lt_s (local.get $size) (i32.const 0))
      (then
        (return
          (call $Throw (local.get $context)
            (call $answer_as_text (local.get $context) (i32.sub (i32.const -1) (local.get $size)))))))
    (if (i32.load offset=16 (local.get $arguments))
      (then (return (call $answer_as_text (local.get $context) (local.get $size)))))
    (local.set $value (call $NewBytes (local.get $context) (i32.const 0) (local.get $size)))
    (if (i64.eq (local.get $value) (global.get $exception)) (then unreachable))
    (call $copy_answer (call $GetBytes (local.get $context) (i32.const 152) (local.get $value)))
    (local.get $value))

  (func $clock (param $context i32) (param i64 i32 i32) (result i64)
    (drop (call $clock_time_get (i32.const 0) (i64.const 1000) (i32.const 152)))
    (call $NewNumber (local.get $context) (f64.div (f64.convert_i64_u (i64.load (i32.const 152))) (f64.const 1e6))))

  ;; SplitMix64, on a state that the host seeds at every step.
  (func $random (param $context i32) (param i64 i32 i32) (result i64)
    (local $x i64)
    (i64.store (i32.const 36) (local.tee $x (i64.add (i64.load (i32.const 36)) (i64.const 0x9e3779b97f4a7c15))))
    (local.set $x (i64.mul (i64.xor (local.get $x) (i64.shr_u (local.get $x) (i64.const 30))) (i64.const 0xbf58476d1ce4e5b9)))
    (local.set $x (i64.mul (i64.xor (local.get $x) (i64.shr_u (local.get $x) (i64.const 27))) (i64.const 0x94d049bb133111eb)))
    (local.set $x (i64.xor (local.get $x) (i64.shr_u (local.get $x) (i64.const 31))))
    (call $NewNumber (local.get $context)
      (f64.mul (f64.convert_i64_u (i64.shr_u (local.get $x) (i64.const 11))) (f64.const 0x1p-53))))

  (func $random_word (param i32 i64 i32 i32) (result i64)
    (if (call $random_get (i32.const 152) (i32.const 4)) (then unreachable))
    (i64.load32_u (i32.const 152)))

  (func $promise_state (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (i64.extend_i32_u (call $PromiseState (local.get $context) (i64.load (local.get $arguments)))))

  (func $promise_result (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (call $PromiseResult (local.get $context) (i64.load (local.get $arguments))))

  (func $make_absent (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (call $SetIsHTMLDDA (local.get $context) (i64.load (local.get $arguments)))
    (global.get $undefined))

  ;; Class 1 is that of plain objects.
  (func $set_object_prototype (param $context i32) (param i64 i32) (param $arguments i32) (result i64)
    (call $SetClassProto (local.get $context) (i32.const 1)
      (call $DupValue (local.get $context) (i64.load (local.get $arguments))))
    (global.get $undefined))

  (func $track_rejection (param $context i32) (param $promise i64) (param $reason i64) (param $handled i32) (param i32)
    (local $arguments i32) (local $value i64)
    (local.set $arguments (call $js_malloc (i32.const 0) (i32.const 16)))
    (i64.store (local.get $arguments) (local.get $promise))
    (i64.store offset=8 (local.get $arguments) (i64.extend_i32_u (local.get $handled)))
    ;; The stack may be full, and a rejection must be noted all the same.
    (call $set_max_stack_size (i32.const 0xa8000))
    (local.set $value
      (call $Call (local.get $context) (i64.load (i32.const 144)) (global.get $undefined) (i32.const 2) (local.get $arguments)))
    (if (i64.eq (local.get $value) (global.get $exception)) (then unreachable))
    (call $set_max_stack_size (i32.const 0xa0000))
    (call $free (local.get $arguments)))

  ;; ---- Entry points. Each takes its arguments from the mailbox.

  (func $enter
    (global.set $top (i32.load (i32.const 24)))
    (global.set $allowed (i32.load (i32.const 28))))

  (func $leave
    (i32.store (i32.const 24) (global.get $top))
    (i32.store (i32.const 44) (memory.size)))

  ;; Runs once a process, on the source of runtime/boot.js. The memory that it leaves is the pristine image.
  (func (export "boot")
    (local $context i32) (local $runtime i32) (local $index i32) (local $value i64)
    (call $enter)
    (call $initialize)
    ;; Room for most scripts, so that the memory need not grow and the instance can be reset.
    (call $free (call $malloc (i32.const 0xc00000)))
    (if (call $init) (then unreachable))
    (i32.store (i32.const 128) (local.tee $context (call $get_context)))
    (i32.store (i32.const 132) (local.tee $runtime (call $get_runtime)))
    (call $set_max_stack_size (i32.const 0xa0000))
    ;; A runtime begins with its calloc, malloc, free and realloc.
    (i32.store offset=0 (local.get $runtime) (global.get $first))
    (i32.store offset=4 (local.get $runtime) (i32.add (global.get $first) (i32.const 1)))
    (i32.store offset=12 (local.get $runtime) (i32.add (global.get $first) (i32.const 2)))
    (loop $next
      (i64.store offset=256 (i32.shl (local.get $index) (i32.const 3))
        (call $NewCFunction (local.get $context) (i32.add (i32.add (global.get $first) (i32.const 4)) (local.get $index))
          (i32.const 172) (i32.const 2) (i32.const 0) (i32.const 0)))
      (br_if $next (i32.lt_u (local.tee $index (i32.add (local.get $index) (i32.const 1))) (i32.const 15))))
    (local.set $value
      (call $Call (local.get $context)
        (call $Eval (local.get $context) (i32.load (i32.const 16)) (i32.load (i32.const 20)) (i32.const 160) (i32.const 0))
        (global.get $undefined) (i32.const 15) (i32.const 256)))
    (if (i64.eq (local.get $value) (global.get $exception))
      (then (call $put_output (call $GetException (local.get $context))))
      (else
        (i64.store (i32.const 136) (call $GetElement (local.get $context) (local.get $value) (i32.const 0)))
        (i64.store (i32.const 144) (call $GetElement (local.get $context) (local.get $value) (i32.const 1)))))
    (call $SetRejectionTracker (local.get $runtime) (i32.add (global.get $first) (i32.const 3)) (i32.const 0))
    (call $RunGC (local.get $runtime))
    ;; A block too large for any gap lands above everything else, which shows where the heap ends.
    (global.set $top (call $malloc (i32.const 0x400000)))
    (call $free (global.get $top))
    (call $leave))

  (func $put_output (param $value i64)
    (local $bytes i32) (local $size i32)
    (local.set $bytes (local.set $size (call $string_of (i32.load (i32.const 128)) (local.get $value))))
    (i32.store (i32.const 48) (local.get $bytes))
    (i32.store (i32.const 52) (local.get $size))
    (call $FreeValue (i32.load (i32.const 128)) (local.get $value)))

  ;; Finds room for an input that is too large for the inbox.
  (func (export "allocate")
    (call $enter)
    (i32.store (i32.const 16) (call $js_malloc (i32.const 0) (i32.load (i32.const 20))))
    (call $leave))

  (func (export "step")
    (local $context i32) (local $input i32) (local $value i64)
    (call $enter)
    (local.set $context (i32.load (i32.const 128)))
    (local.set $input (i32.load (i32.const 16)))
    (if (i32.load (i32.const 48)) (then (call $FreeCString (local.get $context) (i32.load (i32.const 48)))))
    (i64.store (i32.const 48) (i64.const 0))
    (i32.store (i32.const 60) (i32.const 0))
    (if (i32.load (i32.const 32)) (then (call $SetGCThreshold (i32.load (i32.const 132)) (i32.load (i32.const 32)))))
    (i64.store (i32.const 256) (i64.extend_i32_u (local.get $input)))
    (i64.store (i32.const 264) (i64.load32_u (i32.const 20)))
    (local.set $value
      (call $Call (local.get $context) (i64.load (i32.const 136)) (global.get $undefined) (i32.const 2) (i32.const 256)))
    (if (i64.ne (local.get $value) (global.get $exception)) (then (call $put_output (local.get $value))))
    (if (i32.ge_u (local.get $input) (i32.const 0x100000)) (then (call $free (local.get $input))))
    (call $leave))

  ;; Zeroes the inbox, the stack, and the heap from `input` to its top. A page is read first, so that one which
  ;; was never written stays unallocated.
  (func (export "wipe")
    (local $page i32) (local $at i32) (local $bits v128)
    (memory.fill (i32.load (i32.const 16)) (i32.const 0) (i32.sub (i32.load (i32.const 24)) (i32.load (i32.const 16))))
    (loop $pages
      (local.set $bits (v128.const i64x2 0 0))
      (loop $words
        (local.set $bits
          (v128.or (local.get $bits)
            (v128.or
              (v128.or (v128.or (v128.load offset=0 (local.get $at)) (v128.load offset=16 (local.get $at)))
                       (v128.or (v128.load offset=32 (local.get $at)) (v128.load offset=48 (local.get $at))))
              (v128.or (v128.or (v128.load offset=64 (local.get $at)) (v128.load offset=80 (local.get $at)))
                       (v128.or (v128.load offset=96 (local.get $at)) (v128.load offset=112 (local.get $at)))))))
        (br_if $words (i32.and (local.tee $at (i32.add (local.get $at) (i32.const 128))) (i32.const 4095))))
      (if (v128.any_true (local.get $bits)) (then (memory.fill (local.get $page) (i32.const 0) (i32.const 4096))))
      (br_if $pages (i32.lt_u (local.tee $page (local.get $at)) (i32.const 0x100000))))))
