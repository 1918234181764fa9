//! A sensor node's logic. It knows no hardware, so a host can test it on the mock.
//!
//! | Work | Asked for by | Runs on |
//! |---|---|---|
//! | filtering a sample, unless it is stale | the sensor's interrupt | the urgent scheduler |
//! | noticing that the sensor has gone silent | each sample, which puts it off | the urgent scheduler |
//! | raising an alarm | a sample that is over the limit | the background one, in a reserved slot |
//! | a report | the clock | the background one |
//! | reading the button | the last of its bounces | the background one |
//! | a log line, which may be dropped | anybody | the background one, last |

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use millpond_core::Priority::{High, Lowest, Normal};
use millpond_core::polled::{Platform, Scheduler};
use millpond_core::{TaskOptions, WorkItem};

pub const LIMIT_MILLIVOLTS: u32 = 3_000;
pub const REPORT_PERIOD: Duration = Duration::from_millis(50);
pub const BOUNCE_TIME: Duration = Duration::from_millis(20);
pub const LONGEST_SILENCE: Duration = Duration::from_millis(10);
const SAMPLE_LIFETIME: Duration = Duration::from_millis(1);

/// What the node tells the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Filtered,
    Alarm,
    Silence,
    Report { mean_millivolts: u32 },
    Button,
    Log,
}

/// What the logic needs of a board.
pub trait Board: Sized + 'static {
    type Urgent: Platform;
    type Background: Platform;

    fn app() -> &'static App<Self>;

    /// It may be slow, as a serial port is.
    fn emit(event: Event);
}

pub type Urgent<B> = Scheduler<<B as Board>::Urgent, 4>;
pub type Background<B> = Scheduler<<B as Board>::Background, 8>;

pub struct App<B: Board> {
    pub urgent: &'static Urgent<B>,
    pub background: &'static Background<B>,
    silence: WorkItem<Urgent<B>>,
    pub report: WorkItem<Background<B>>,
    button: WorkItem<Background<B>>,
    mean_millivolts: AtomicU32,
}

impl<B: Board> App<B> {
    pub const fn new(urgent: &'static Urgent<B>, background: &'static Background<B>) -> Self {
        Self {
            urgent,
            background,
            silence: WorkItem::new(urgent, Normal, || B::emit(Event::Silence)),
            report: WorkItem::new(background, Normal, || {
                let mean_millivolts = B::app().mean_millivolts.load(Relaxed);
                B::emit(Event::Report { mean_millivolts });
            }),
            button: WorkItem::new(background, Normal, || B::emit(Event::Button)),
            mean_millivolts: AtomicU32::new(0),
        }
    }

    pub fn start(&'static self) {
        self.urgent.start().expect("the app starts once");
        self.background.start().expect("the app starts once");
        self.background.reserve(High, 2);
        (self.report.schedule_every(REPORT_PERIOD)).expect("the scheduler is running");
    }

    /// For the sensor's interrupt. The scheduler counts the samples that are refused, or go stale.
    pub fn on_sample(&'static self, millivolts: u32) {
        let options = TaskOptions::from(High).deadline_in(SAMPLE_LIFETIME);
        _ = self
            .urgent
            .try_post(options, move || self.filter(millivolts));
    }

    /// For the button's interrupt.
    pub fn on_edge(&'static self) {
        _ = self.button.reschedule(BOUNCE_TIME);
    }

    pub fn log(&self) {
        _ = self.background.try_post(Lowest, || B::emit(Event::Log));
    }

    fn filter(&'static self, millivolts: u32) {
        B::emit(Event::Filtered);
        let mean = self.mean_millivolts.load(Relaxed);
        (self.mean_millivolts).store((3 * mean + millivolts).div_ceil(4), Relaxed);
        _ = self.silence.reschedule(LONGEST_SILENCE);
        if millivolts > LIMIT_MILLIVOLTS {
            _ = self.background.try_post(High, || B::emit(Event::Alarm));
        }
    }
}
