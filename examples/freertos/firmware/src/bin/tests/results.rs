//! Handles and cancellation, in static storage.

use core::pin::pin;
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};
use core::time::Duration;

use millpond_core::{Config, ResultSlot, StaticCancelSource, TaskError, TaskOptions, TaskStatus};
use millpond_freertos::FreeRtos;

use crate::fixture::*;

static FIRST: ResultSlot<FreeRtos, u32> = ResultSlot::new();
static SECOND: ResultSlot<FreeRtos, u32> = ResultSlot::new();

pub fn join_gives_the_value_and_frees_the_slot() {
    with_pool(Config::new(), 2, 1, |pool| {
        for number in 1..4 {
            let handle = pool.submit(&FIRST, move || number * number).unwrap();
            assert!(pool.submit(&FIRST, || 0).is_err(), "the slot is in use");
            assert_eq!(handle.join(), Ok(number * number));
            pool.wait_idle().unwrap();
        }
    });
}

/// Slots are laid out differently on 32-bit targets, so the hosted tests do not cover this.
pub fn the_largest_task_fits_a_slot() {
    static SUM: ResultSlot<FreeRtos, u64> = ResultSlot::new();
    with_pool(Config::new(), 1, 1, |pool| {
        let terms = core::hint::black_box([0x0102_0304_0506_0708_u64, 0x1020_3040_5060_7080]);
        let options = TaskOptions::new().deadline_in(Duration::from_secs(1));
        let handle = pool.submit_with(options, &SUM, move || terms.iter().sum());
        assert_eq!(handle.unwrap().join(), Ok(0x1122_3344_5566_7788));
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
        assert_eq!(handle.join(), Err(TaskError::Cancelled));
        pool.post(logs(1)).unwrap();
        assert_eq!(drain(), [1]);
    });
}

pub fn a_token_cancels_waiting_and_running_tasks() {
    static SOURCE: StaticCancelSource = StaticCancelSource::new();
    with_pool(Config::new(), 1, 1, |pool| {
        let running = pool.handle_with(SOURCE.token(), &FIRST, |context| {
            wait_for(|| context.is_cancelled());
            7
        });
        let running = running.unwrap();
        wait_for(|| running.status() == TaskStatus::Running);
        let waiting = pool.submit_with(SOURCE.token(), &SECOND, || 8).unwrap();

        SOURCE.cancel();
        assert_eq!(running.join(), Ok(7));
        assert_eq!(waiting.join(), Err(TaskError::Cancelled));
    });
}
