//! Instruction counts from the MPS2's timers, under QEMU's `-icount shift=7`.
//!
//! An instruction then takes 128 ns and a timer count 40 ns, so a timer resolves single ones.
#![allow(unsafe_code)]

use core::arch::asm;
use core::ptr;

use portable_atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed, Ordering::SeqCst};

const STOPWATCH_VALUE: usize = 0x4000_2004;
const STOPWATCH_CONTROL: usize = 0x4000_2008;
const FREE_RUNNING_32_BITS: u32 = 0x82;

const PROBE_CONTROL: usize = 0x4000_1000;
const PROBE_VALUE: usize = 0x4000_1004;
const PROBE_RELOAD: usize = 0x4000_1008;
const PROBE_CLEAR: usize = 0x4000_100c;
const RUN_AND_INTERRUPT: u32 = 0b1001;

const SYSTICK_CONTROL: usize = 0xe000_e010;
const ENABLE_LINES: usize = 0xe000_e100;
const PEND_LINES: usize = 0xe000_e200;
const PRIORITIES_8_TO_11: usize = 0xe000_e408;
const VECTOR_TABLE: usize = 0xe000_ed08;

const EXCEPTIONS: usize = 16;
const PROBE_LINE: usize = 9;
const POSTING_LINE: usize = 10;
/// The probe is as urgent as the kernel can mask, so it feels the kernel's sections too.
const LINE_PRIORITIES: u32 = u32::from_le_bytes([0x80, 0x40, 0x80, 0x80]);

#[repr(align(256))]
struct Vectors([AtomicU32; 32]);
static VECTORS: Vectors = Vectors([const { AtomicU32::new(0) }; 32]);

fn read(register: usize) -> u32 {
    // SAFETY: every caller names a register of this board, or an entry of its vector table.
    unsafe { (register as *const u32).read_volatile() }
}

fn write(register: usize, value: u32) {
    // SAFETY: as for `read`.
    unsafe { (register as *mut u32).write_volatile(value) };
}

/// Stops the tick, takes over two interrupt lines, and checks the instruments.
pub fn install() {
    write(SYSTICK_CONTROL, 0);
    write(STOPWATCH_CONTROL, FREE_RUNNING_32_BITS);
    let table = read(VECTOR_TABLE) as usize;
    for exception in 1..EXCEPTIONS {
        VECTORS.0[exception].store(read(table + 4 * exception), SeqCst);
    }
    set_handler(EXCEPTIONS + PROBE_LINE, on_probe);
    set_handler(EXCEPTIONS + POSTING_LINE, on_posting_line);
    write(VECTOR_TABLE, ptr::from_ref(&VECTORS) as u32);
    write(PRIORITIES_8_TO_11, LINE_PRIORITIES);
    write(ENABLE_LINES, 1 << PROBE_LINE | 1 << POSTING_LINE);

    let start = timestamp();
    mask_for_100_instructions();
    let counted = instructions_since(start);
    let masked = longest_masked(mask_for_100_instructions);
    assert!(
        counted.abs_diff(100) <= 4 && masked.abs_diff(100) <= 4,
        "100 instructions read as {counted}, and as {masked} masked: is -icount shift=7 set?"
    );
}

/// Replaces an entry of the vector table.
pub fn set_handler(exception: usize, handler: extern "C" fn()) {
    VECTORS.0[exception].store(handler as usize as u32, SeqCst);
}

#[inline(always)]
fn mask_for_100_instructions() {
    // SAFETY: interrupts are enabled before and after.
    unsafe {
        asm!("cpsid i", "movs {0}, #49", "2: subs {0}, #1", "bne 2b", "cpsie i", out(reg) _);
    }
}

fn to_instructions(counts: u32) -> u32 {
    (counts * 40 + 64) / 128
}

#[inline(always)]
pub fn timestamp() -> u32 {
    read(STOPWATCH_VALUE)
}

#[inline(always)]
pub fn instructions_since(start: u32) -> u32 {
    // The timer counts down.
    to_instructions(start.wrapping_sub(timestamp()))
}

static JOB: AtomicPtr<&mut dyn FnMut()> = AtomicPtr::new(ptr::null_mut());

/// Calls `f` in an interrupt handler. Only the measuring task may call this.
pub fn in_interrupt<R>(f: impl FnOnce() -> R) -> R {
    let (mut f, mut result) = (Some(f), None);
    let mut job: &mut dyn FnMut() = &mut || result = f.take().map(|f| f());
    JOB.store(ptr::from_mut(&mut job).cast(), SeqCst);
    write(PEND_LINES, 1 << POSTING_LINE);
    cortex_m::asm::dsb();
    cortex_m::asm::isb();
    result.expect("the interrupt was taken")
}

extern "C" fn on_posting_line() {
    // SAFETY: only `in_interrupt` raises this line, and it is interrupted with its job alive.
    unsafe { (*JOB.load(SeqCst))() };
}

static LEAST_LATE: AtomicU32 = AtomicU32::new(0);
static MOST_LATE: AtomicU32 = AtomicU32::new(0);
static GAP_SEED: AtomicU32 = AtomicU32::new(1);

/// The most instructions for which `scenario` keeps an interrupt waiting.
///
/// A probe interrupt falls due every few instructions and notes how late it is. The gaps vary and
/// the scenario is repeated, so that some probe falls due at the very start of each stretch.
pub fn longest_masked(scenario: impl Fn()) -> u32 {
    LEAST_LATE.store(u32::MAX, Relaxed);
    MOST_LATE.store(0, Relaxed);
    write(PROBE_RELOAD, u32::MAX);
    write(PROBE_VALUE, 1);
    write(PROBE_CONTROL, RUN_AND_INTERRUPT);
    for _ in 0..8 {
        // Lets the probe be on time, which is what lateness is measured against.
        cortex_m::asm::delay(40);
        scenario();
    }
    write(PROBE_CONTROL, 0);
    to_instructions(MOST_LATE.load(Relaxed) - LEAST_LATE.load(Relaxed))
}

extern "C" fn on_probe() {
    // On reaching zero, the timer went on down from `u32::MAX`.
    let late = read(PROBE_VALUE).wrapping_neg();
    write(PROBE_CLEAR, 1);
    LEAST_LATE.fetch_min(late, Relaxed);
    MOST_LATE.fetch_max(late, Relaxed);
    let seed = GAP_SEED.load(Relaxed).wrapping_mul(0x915f_77f5);
    GAP_SEED.store(seed, Relaxed);
    // 8 to 39 counts: long enough to return from here, and at most 12 instructions.
    write(PROBE_VALUE, 8 + (seed >> 27));
}
