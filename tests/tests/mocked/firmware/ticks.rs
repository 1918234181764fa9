//! On a clock that moves in ticks, nothing ends early, wherever in a tick it began.

use std::time::Duration;

use millpond::mock::{self, MockPlatform, PolledPlatform, Poller};
use millpond_core::polled::{ResultSlot, Scheduler};
use millpond_core::{Config, TaskOptions};
use millpond_tests::{Log, block_on, millis};

use super::leak;

const TICK: Duration = millis(1);
const ALMOST_A_TICK: Duration = Duration::from_micros(999);

type Pool = Scheduler<PolledPlatform, 4, 32, 2>;

fn at_each_phase(scenario: fn(&MockPlatform, &'static Pool)) {
    mock::explore(0..10, move |mock| {
        let pool = leak(Pool::new(
            PolledPlatform::new(mock).with_tick(TICK),
            Config::new(),
        ));
        pool.start().unwrap();
        let _poller = Poller::spawn(pool);
        mock.sleep(TICK * mock.seed() as u32 / 10);
        scenario(mock, pool);
    });
}

#[test]
fn a_delay_or_a_first_period_lasts_its_length_and_at_most_a_tick_more() {
    at_each_phase(|mock, pool| {
        let (waits, start) = (Log::new(), mock.elapsed());
        let stamp = || {
            let (mock, waits) = (mock.clone(), waits.clone());
            move || waits.push(mock.elapsed() - start)
        };
        let (once, periodic) = (Box::new(stamp()), Box::new(stamp()));
        pool.post_after(3 * TICK, once).unwrap();
        pool.post_every(3 * TICK, periodic).unwrap();
        mock.sleep(5 * TICK);
        let waits = waits.take();
        assert_eq!(waits.len(), 2);
        assert!(
            waits
                .iter()
                .all(|wait| (3 * TICK..=4 * TICK).contains(wait)),
            "{waits:?}"
        );
    });
}

#[test]
fn a_deadline_and_a_run_budget_of_one_tick_each_last_a_whole_tick() {
    at_each_phase(|mock, pool| {
        let (first, second) = (mock.clone(), mock.clone());
        pool.post(move || first.sleep(ALMOST_A_TICK)).unwrap();
        let waiting = TaskOptions::new().deadline_in(TICK);
        let waiting = pool.submit_with(waiting, leak(ResultSlot::new()), || ());
        let budget = TaskOptions::new().run_budget(TICK);
        let running = pool.handle_with(budget, leak(ResultSlot::new()), move |context| {
            second.sleep(ALMOST_A_TICK);
            context.is_cancelled()
        });
        assert_eq!(block_on(mock, waiting.unwrap()), Ok(()));
        assert_eq!(block_on(mock, running.unwrap()), Ok(false));
    });
}
