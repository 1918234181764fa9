//! The calls that have the most to look through, each on a scheduler that is full.

use core::mem::MaybeUninit;
use core::pin::pin;
use core::task::{Context, Waker};
use core::time::Duration;

use millpond_core::Priority::{High, Low, Normal};
use millpond_core::RejectionPolicy::EvictLowest;
use millpond_core::polled::{Platform, ResultSlot, Scheduler};
use millpond_core::{Config, CriticalSectionLock, Instant, StaticCancelSource, TaskOptions};
use portable_atomic::{AtomicU32, Ordering::Relaxed};

static SECONDS: AtomicU32 = AtomicU32::new(0);

/// Its clock moves, and it is polled, only when the scenario says so.
struct ByHand;

impl Platform for ByHand {
    type Lock = CriticalSectionLock;

    fn now(&self) -> Instant {
        Instant::ZERO + seconds(SECONDS.load(Relaxed) as usize)
    }

    fn request_poll(&self) {}
}

/// It has as many timers as slots.
type Pool<const SLOTS: usize> = Scheduler<ByHand, SLOTS, 16, SLOTS>;

fn seconds(count: usize) -> Duration {
    Duration::from_secs(count as u64)
}

/// A scheduler does not restart, so each run makes one in the place of the last.
#[allow(unsafe_code)]
fn new_pool<const SLOTS: usize>() -> &'static Pool<SLOTS> {
    static mut PLACE: MaybeUninit<Pool<256>> = MaybeUninit::uninit();
    const { assert!(SLOTS <= 256) };
    let place = (&raw mut PLACE).cast::<Pool<SLOTS>>();
    // SAFETY: it fits, and whatever referred to the last one ended with its run.
    unsafe {
        place.write(Pool::new(
            ByHand,
            Config::new().rejection_policy(EvictLowest),
        ));
        &*place
    }
}

pub fn make<const SLOTS: usize>() {
    let pool = new_pool::<SLOTS>();
    pool.start().unwrap();
    remove_tasks(pool);
    await_room(pool);
    run_timers(pool);
    let metrics = pool.metrics();
    assert_eq!(
        (metrics.evicted, metrics.expired, metrics.pending),
        (1, 1, 0)
    );
}

fn fill<const SLOTS: usize>(pool: &Pool<SLOTS>, options: &TaskOptions) {
    while pool.try_post(options.clone(), || {}).is_ok() {}
}

fn remove_tasks<const SLOTS: usize>(pool: &'static Pool<SLOTS>) {
    static RESULT: ResultSlot<ByHand, [u32; 4]> = ResultSlot::new();
    static SOURCE: StaticCancelSource = StaticCancelSource::new();
    let lasting = TaskOptions::from(Low)
        .deadline_in(seconds(1_000))
        .cancel_token(SOURCE.token());
    let brief = TaskOptions::from(Low).deadline_in(seconds(1));

    pool.try_post(brief, || {}).unwrap();
    fill(pool, &lasting);
    let newest = pool.submit_with(High, &RESULT, || [0; 4]).unwrap();
    assert!(newest.cancel());
    drop(newest);
    fill(pool, &lasting);
    SECONDS.add(1, Relaxed);
    pool.post_with(Low, || {})
        .expect("an expired task makes room");
    assert_eq!(pool.cancel_all(), SLOTS);

    let mut result = pool.try_submit(Normal, &RESULT, || [1; 4]).unwrap();
    pool.poll();
    assert_eq!(result.try_join(), Some(Ok([1; 4])));
}

fn await_room<const SLOTS: usize>(pool: &Pool<SLOTS>) {
    let context = &mut Context::from_waker(Waker::noop());
    fill(pool, &TaskOptions::new());
    let mut room = pin!(pool.post_when_ready(Normal, || {}));
    assert!(room.as_mut().poll(context).is_pending());
    pool.poll();
    assert!(room.poll(context).is_ready());
    pool.poll();
}

/// The last timer is the soonest, so it passes all the others.
fn run_timers<const SLOTS: usize>(pool: &'static Pool<SLOTS>) {
    let periods = core::iter::repeat_n(2, SLOTS - 1).chain([1]);
    let timers = periods.map(|period| pool.post_every(seconds(period), || {}).unwrap());
    assert!(timers.fold(None, |_, timer| Some(timer)).unwrap().cancel());
    SECONDS.add(2, Relaxed);
    pool.poll();
    pool.stop();
    assert_eq!(pool.poll(), None);
}
