//! From reset to the kernel, and what the kernel expects of the application.
#![allow(unsafe_code)]

use core::ffi::c_char;

use cortex_m::peripheral::scb::SystemHandler;
use cortex_m::peripheral::syst::SystClkSource;

const CYCLES_PER_TICK: u32 = 25_000;

type Constructor = extern "C" fn();

unsafe extern "C" {
    static __init_array_start: Constructor;
    static __init_array_end: Constructor;
    fn rt_start() -> !;
}

#[board::entry]
fn main() -> ! {
    cortex_m::interrupt::disable();
    let mut core = cortex_m::Peripherals::take().unwrap();
    core.SYST.set_clock_source(SystClkSource::Core);
    core.SYST.set_reload(CYCLES_PER_TICK - 1);
    core.SYST.enable_interrupt();
    core.SYST.enable_counter();
    board::prepare();
    // SAFETY: interrupts are masked until the kernel starts, and its two exceptions get the lowest
    // priority, as it requires. `kernel.x` brackets the constructors that `rt::task!` leaves.
    unsafe {
        core.SCB.set_priority(SystemHandler::SVCall, u8::MAX);
        core.SCB.set_priority(SystemHandler::PendSV, u8::MAX);
        let (first, end) = (&raw const __init_array_start, &raw const __init_array_end);
        for address in (first.addr()..end.addr()).step_by(size_of::<Constructor>()) {
            (address as *const Constructor).read_volatile()();
        }
        rt_start()
    }
}

#[unsafe(no_mangle)]
extern "C" fn SysTick() {
    millpond_rt::tick();
}

/// The `rt` crate has the panic handler, and passes the message here.
#[unsafe(no_mangle)]
unsafe extern "C" fn rt_panic(message: *const c_char) -> ! {
    // SAFETY: the kernel's own messages end in a NUL. The handler's is in a zeroed buffer of 128
    // bytes, which a long one fills, so no more than that is read.
    let text = unsafe {
        let len = (0..128)
            .take_while(|&index| *message.add(index) != 0)
            .count();
        core::slice::from_raw_parts(message.cast::<u8>(), len)
    };
    crate::harness::fail(text.escape_ascii())
}
