//! Tells callgrind which instructions to count.
#![allow(unsafe_code)]

/// Counts what the calling thread does in `f`.
pub fn counted(f: impl FnOnce()) {
    toggle();
    f();
    toggle();
}

/// Starts or stops the count for the calling thread alone: `CALLGRIND_TOGGLE_COLLECT` in
/// valgrind's `callgrind.h`. The crates that wrap it need a C compiler.
#[cfg(target_arch = "x86_64")]
#[inline(never)]
pub fn toggle() {
    let request: [u64; 6] = [0x4354_0002, 0, 0, 0, 0, 0];
    // SAFETY: the rotations add up to two whole turns, so only the flags change. Valgrind
    // recognises the sequence, reads the request and answers in `rdx`.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") request.as_ptr(),
            inout("rdx") 0u64 => _,
            options(nostack),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn toggle() {
    panic!("instructions are counted on x86-64 only");
}
