//! The logic of the Cortex-M example, on the mock in place of a board.

#[path = "../../../../examples/cortex-m/firmware/src/app.rs"]
mod app;

use std::sync::Mutex;
use std::time::Duration;

use millpond::mock::{self, MockPlatform, PolledPlatform, Poller};
use millpond_core::polled::Scheduler;
use millpond_core::{Config, Priority};
use millpond_tests::{Log, millis};

use self::app::{App, BOUNCE_TIME, Board, Event, LIMIT_MILLIVOLTS, LONGEST_SILENCE, REPORT_PERIOD};
use super::leak;

const TICK: Duration = millis(1);
/// Longer than a sample's period, so the logs overload the background.
const LINE_TIME: Duration = millis(3);

struct Bench {
    mock: MockPlatform,
    app: App<Self>,
    events: Log<(Event, Duration)>,
}

/// Takes the place of the firmware's statics, for one run at a time.
static BENCH: Mutex<Option<&'static Bench>> = Mutex::new(None);

fn bench() -> &'static Bench {
    BENCH.lock().unwrap().unwrap()
}

impl Board for Bench {
    type Urgent = PolledPlatform;
    type Background = PolledPlatform;

    fn app() -> &'static App<Self> {
        &bench().app
    }

    fn emit(event: Event) {
        let Self { mock, events, .. } = bench();
        events.push((event, mock.elapsed()));
        if event == Event::Log {
            mock.sleep(LINE_TIME);
        }
    }
}

#[test]
fn under_a_flood_of_logs_the_node_loses_no_sample_alarm_press_or_report() {
    mock::explore(0..20, |mock| {
        let platform = || PolledPlatform::new(mock).with_tick(TICK);
        let urgent = leak(Scheduler::new(platform(), Config::new()));
        let background = leak(Scheduler::new(platform(), Config::new()));
        let (app, events) = (App::new(urgent, background), Log::new());
        let bench = leak(Bench {
            mock: mock.clone(),
            app,
            events,
        });
        *BENCH.lock().unwrap() = Some(bench);
        let (app, _pollers) = (
            &bench.app,
            [Poller::spawn(urgent), Poller::spawn(background)],
        );
        app.start();

        for now in 0..60 {
            app.on_sample(if now == 40 {
                LIMIT_MILLIVOLTS + 1
            } else {
                1_200
            });
            app.log();
            if (10..15).contains(&now) {
                app.on_edge();
            }
            mock.sleep(TICK);
        }
        mock.sleep(2 * LONGEST_SILENCE);

        let events = bench.events.take();
        let times = |pick: fn(&Event) -> bool| {
            Vec::from_iter(events.iter().filter(|it| pick(&it.0)).map(|it| it.1))
        };
        let assert_once_at = |pick, due: Duration| {
            let (times, on_time) = (times(pick), due..=due + TICK + LINE_TIME);
            assert!(
                matches!(times[..], [at] if on_time.contains(&at)),
                "{times:?} for {due:?}"
            );
        };
        assert_eq!(
            times(|it| *it == Event::Filtered),
            Vec::from_iter((0..60).map(millis))
        );
        assert_once_at(|it| *it == Event::Alarm, millis(40));
        assert_once_at(|it| *it == Event::Button, millis(14) + BOUNCE_TIME);
        assert_once_at(|it| matches!(it, Event::Report { .. }), REPORT_PERIOD);
        assert_once_at(|it| *it == Event::Silence, millis(59) + LONGEST_SILENCE);
        assert!(app.background.refusals(Priority::Lowest) > 0);
        assert_eq!(
            (app.urgent.metrics().expired, app.report.missed_periods()),
            (0, 0)
        );
    });
}
