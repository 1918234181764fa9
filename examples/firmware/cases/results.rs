//! Handles and cancellation, in static storage.

use core::pin::pin;
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};
use core::time::Duration;

use millpond_core::{Config, StaticCancelSource, TaskError, TaskOptions};
use portable_atomic::{AtomicUsize, Ordering::Relaxed};

use super::fixture::*;

static FIRST: ResultSlot<u32> = ResultSlot::new();
static SECOND: ResultSlot<u32> = ResultSlot::new();

pub fn a_handle_gives_the_value_and_frees_the_slot() {
    with_pool(Config::new(), 2, 1, |pool| {
        for number in 1..4 {
            let handle = pool.submit(&FIRST, move || number * number).unwrap();
            assert!(pool.submit(&FIRST, || 0).is_err(), "the slot is in use");
            assert_eq!(join(handle), Ok(number * number));
            wait_idle(pool);
        }
    });
}

/// Slots are laid out differently on 32-bit targets, so the hosted tests do not cover this.
pub fn the_largest_task_fits_a_slot() {
    static SUM: ResultSlot<u64> = ResultSlot::new();
    with_pool(Config::new(), 1, 1, |pool| {
        let terms = core::hint::black_box([0x0102_0304_0506_0708_u64, 0x1020_3040_5060_7080]);
        let options = TaskOptions::new().deadline_in(Duration::from_secs(3_600));
        let handle = pool.submit_with(options, &SUM, move || terms.iter().sum());
        assert_eq!(join(handle.unwrap()), Ok(0x1122_3344_5566_7788));
    });
}

pub fn a_handle_can_be_awaited() {
    static LOGS_WAKES: RawWakerVTable = RawWakerVTable::new(
        |data| RawWaker::new(data, &LOGS_WAKES),
        |_| log(1),
        |_| log(1),
        |_| {},
    );
    with_pool(Config::new(), 1, 1, |pool| {
        #[allow(unsafe_code)]
        // SAFETY: the functions ignore the pointer, and may run on any thread.
        let waker = unsafe { Waker::new(core::ptr::null(), &LOGS_WAKES) };
        let mut context = Context::from_waker(&waker);
        occupy(0);
        let mut handle = pin!(pool.submit(&FIRST, || 42).unwrap());
        assert_eq!(handle.as_mut().poll(&mut context), Poll::Pending);
        assert_eq!(drain(), [1]);
        assert_eq!(handle.poll(&mut context), Poll::Ready(Ok(42)));
    });
}

pub fn cancelling_a_waiting_task_frees_its_place() {
    with_pool(Config::new(), 1, 1, |pool| {
        occupy(0);
        let handle = pool.submit(&FIRST, || 1).unwrap();
        assert!(handle.cancel());
        assert_eq!(join(handle), Err(TaskError::Cancelled));
        pool.post(logs(1)).unwrap();
        assert_eq!(drain(), [1]);
    });
}

/// A source is cancelled for good, and an image may run each case several times.
fn fresh_source() -> &'static StaticCancelSource {
    static SOURCES: [StaticCancelSource; 6] = [const { StaticCancelSource::new() }; 6];
    static USED: AtomicUsize = AtomicUsize::new(0);
    &SOURCES[USED.fetch_add(1, Relaxed)]
}

pub fn a_token_cancels_waiting_and_running_tasks() {
    with_pool(Config::new(), 1, 2, |pool| {
        let source = fresh_source();
        occupy(0);
        let running = pool.handle_with(source.token(), &FIRST, |context| {
            let before = context.is_cancelled();
            source.cancel();
            u32::from(!before && context.is_cancelled())
        });
        let waiting = pool.submit_with(source.token(), &SECOND, || 8);
        open_gate();
        assert_eq!(join(running.unwrap()), Ok(1));
        assert_eq!(join(waiting.unwrap()), Err(TaskError::Cancelled));
    });
}
