//! Handles and cancellation, in static storage.

use core::cell::Cell;
use core::pin::pin;
use core::task::Poll;
use core::time::Duration;

use critical_section::Mutex;
use millpond_core::Priority::Normal;
use millpond_core::{Config, StaticCancelSource, TaskError, TaskOptions, TrySubmitError};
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
    with_pool(Config::new(), 1, 1, |pool| {
        occupy(0);
        let mut handle = pin!(pool.submit(&FIRST, || 42).unwrap());
        assert_eq!(poll(handle.as_mut()), Poll::Pending);
        drain();
        assert!(was_woken());
        assert_eq!(poll(handle), Poll::Ready(Ok(42)));
    });
}

pub fn an_interrupt_submits_and_another_takes_the_result() {
    static HANDLE: Mutex<Cell<Option<Handle<u32>>>> = Mutex::new(Cell::new(None));
    fn swap(handle: Option<Handle<u32>>) -> Option<Handle<u32>> {
        critical_section::with(|section| HANDLE.borrow(section).replace(handle))
    }
    with_pool(Config::new(), 1, 1, |running| {
        occupy(0);
        board::set_alarm(1_000, || {
            let mut handle = pool().try_submit(Normal, &FIRST, || 7).unwrap();
            assert_eq!(handle.try_join(), None);
            swap(Some(handle));
            let again = pool().try_submit(Normal, &FIRST, || 8);
            assert!(matches!(again, Err(TrySubmitError::SlotInUse(_))));
            for _ in 0..2 {
                let full = pool().try_submit(Normal, &SECOND, || 9);
                assert!(matches!(full, Err(TrySubmitError::Rejected(_))));
            }
        });
        wait_for(|| running.metrics().rejected == 2);
        drain();
        let before = running.metrics().completed;
        board::set_alarm(1_000, || {
            assert_eq!(swap(None).unwrap().try_join(), Some(Ok(7)));
            pool().try_submit(Normal, &FIRST, || 10).unwrap();
        });
        wait_for(|| running.metrics().completed > before);
    });
}

pub fn a_slot_is_free_once_its_detached_task_is_cancelled() {
    with_pool(Config::new(), 1, 2, |pool| {
        let source = fresh_source();
        occupy(0);
        drop(pool.submit_with(source.token(), &FIRST, || 1).unwrap());
        assert!(pool.submit(&FIRST, || 2).is_err());
        source.cancel();
        let handle = pool.submit(&FIRST, || 3).unwrap();
        open_gate();
        assert_eq!((join(handle), pool.metrics().cancelled), (Ok(3), 1));
    });
}

pub fn room_can_be_awaited_or_given_up() {
    with_pool(Config::new(), 1, 1, |pool| {
        occupy(0);
        pool.post(logs(0)).unwrap();
        let given_up = pool.submit_when_ready(Normal, &FIRST, || 1).unwrap();
        assert!(poll(pin!(given_up)).is_pending());
        let mut room = pin!(pool.submit_when_ready(Normal, &FIRST, || 2).unwrap());
        assert!(poll(room.as_mut()).is_pending());
        open_gate();
        wait_for(was_woken);
        assert_eq!(join(block_on(room)), Ok(2));
    });
}

pub fn a_stop_hands_a_waiting_producer_its_closure() {
    with_pool(Config::new(), 1, 1, |pool| {
        occupy(0);
        pool.post(logs(0)).unwrap();
        let mut room = pin!(pool.post_when_ready(Normal, logs(1)));
        assert!(poll(room.as_mut()).is_pending());
        pool.stop();
        assert!(was_woken());
        block_on(room).unwrap_err().into_inner()();
        assert_eq!(drain(), [1, 0]);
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
