;; QuickJS imports these. Only the first is ever called, and its answer is UTC; runtime/zone.js adds the gateway's time zone.
(module
  (func (export "host_get_timezone_offset") (param i32 i32) (result i32) (i32.const 0))
  (func (export "host_interrupt") (result i32) unreachable)
  (func (export "host_promise_rejection") (param i32 i32 i32) unreachable)
  (func (export "host_module_normalize") (param i32 i32) (result i32) unreachable)
  (func (export "host_module_load") (param i32 i32) (result i32) unreachable)
  (func (export "host_call") (param i32 i32 i32 i32 i32) (result i32) unreachable))
