//! From reset to the cases: starting the harts, their traps, and a critical section for them all.
#![allow(unsafe_code)]

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use riscv::register::{mcause, mepc, mhartid, mie, mstatus};

// Hart 0 sets up memory. The others wait for their doorbells, which first ring after that.
core::arch::global_asm!(
    ".section .text._mp_hook, \"ax\"
    .global _mp_hook
_mp_hook:
    beqz a0, 2f
    csrsi mie, 8
1:  wfi
    csrr t0, mip
    andi t0, t0, 8
    beqz t0, 1b
    csrci mie, 8
2:  seqz a0, a0
    ret"
);

#[board::entry]
fn main() -> ! {
    if mhartid::read() != 0 {
        millpond_multicore::serve();
    }
    board::prepare();
    // SAFETY: the handler is below, and no critical section is open.
    unsafe {
        mie::set_mext();
        riscv::interrupt::enable();
    }
    crate::run_all()
}

#[unsafe(no_mangle)]
extern "C" fn MachineExternal() {
    board::on_timer_interrupt();
}

#[unsafe(no_mangle)]
extern "C" fn ExceptionHandler(_: &riscv_rt::TrapFrame) -> ! {
    panic!("exception {} at {:#x}", mcause::read().bits(), mepc::read());
}

/// For the board and the cases. The pool has locks of its own.
struct AllHarts;
critical_section::set_impl!(AllHarts);

/// The hart that is in a critical section, counting from 1.
static HOLDER: AtomicUsize = AtomicUsize::new(0);
const WAS_UNMASKED: u8 = 1;
const IS_OUTERMOST: u8 = 2;

// SAFETY: the mask keeps this hart's handlers out, and `HOLDER` the other harts, with an acquire
// and a release. A nested section leaves both as they are.
unsafe impl critical_section::Impl for AllHarts {
    unsafe fn acquire() -> u8 {
        let state = if mstatus::read().mie() {
            WAS_UNMASKED
        } else {
            0
        };
        riscv::interrupt::disable();
        let me = mhartid::read() + 1;
        if HOLDER.load(Relaxed) == me {
            return state;
        }
        while HOLDER
            .compare_exchange_weak(0, me, Acquire, Relaxed)
            .is_err()
        {
            core::hint::spin_loop();
        }
        state | IS_OUTERMOST
    }

    unsafe fn release(state: u8) {
        if state & IS_OUTERMOST != 0 {
            HOLDER.store(0, Release);
        }
        if state & WAS_UNMASKED != 0 {
            // SAFETY: they were enabled when this section began.
            unsafe { riscv::interrupt::enable() };
        }
    }
}
