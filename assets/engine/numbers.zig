// Gives QuickJS the Zig library's ways to write and read numbers, which are several times as quick. See build.py.
const std = @import("std");

extern fn js_dtoa(text: [*]u8, number: f64, radix: c_int, digits: c_int, flags: c_int, scratch: *anyopaque) c_int;

// For js_dtoa, which tries one number of digits after another. Its caller has room for 128 bytes.
export fn write_number(text: [*]u8, number: f64, radix: c_int, digits: c_int, flags: c_int, scratch: *anyopaque) c_int {
    // Below 1e-6 JavaScript writes an exponent.
    const is_plain_fraction = radix == 10 and flags == 0 and @abs(number) >= 1e-6 and number != @trunc(number);
    if (!is_plain_fraction) return js_dtoa(text, number, radix, digits, flags, scratch);
    const written = std.fmt.float.render(text[0..128], number, .{ .mode = .decimal }) catch unreachable;
    return @intCast(written.len);
}

// For strtod, which computes in emulated 128-bit floats. QuickJS calls it for a number in JSON, and wants no `end`.
export fn read_number(text: [*:0]const u8, _: ?*anyopaque) f64 {
    var size: usize = 0;
    while (std.ascii.isDigit(text[size]) or std.mem.indexOfScalar(u8, ".eE+-", text[size]) != null) size += 1;
    // More of these than the number has, as in 1-2, are a syntax error at the next token.
    return std.fmt.parseFloat(f64, text[0..size]) catch 0;
}
