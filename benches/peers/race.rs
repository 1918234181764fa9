//! Runs the contenders in turn, and keeps their readings.

use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use crate::contenders::Contender;
use crate::cores::{Distance, OneCore};
use crate::load::{Effort, Hogs};
use crate::standings::{Reading, Row, Standings};

/// The least length of a turn. Beside hogs it must span many of the kernel's time slices.
const TURN: Duration = Duration::from_millis(15);
const TURN_BESIDE_HOGS: Duration = Duration::from_millis(50);
const BURST: Duration = Duration::from_millis(1);
/// Lets a contender's workers stop spinning before anything else is timed.
const SETTLE: Duration = Duration::from_millis(1);

/// One list of values for each row of a workload.
pub type Values = [Vec<f64>];
type Turn = dyn FnMut(Duration, &mut Values);

/// One way of using one pool. A contender may enter several, and its best counts.
pub struct Entrant {
    contender: Contender,
    turn: Box<Turn>,
}

impl Entrant {
    /// A turn repeats `batch` until its time is up, and reads the mean.
    pub fn repeating(contender: Contender, mut batch: impl FnMut() -> f64 + 'static) -> Self {
        let turn =
            Box::new(move |length, values: &mut Values| values[0].push(mean(length, &mut batch)));
        Self { contender, turn }
    }

    /// As `repeating`, on a pool that is started and warmed for each turn.
    pub fn on_new_pools<P>(
        contender: Contender,
        start: impl Fn() -> P + 'static,
        batch: impl Fn(&mut P) -> f64 + 'static,
    ) -> Self {
        let turn = Box::new(move |length: Duration, values: &mut Values| {
            let mut pool = start();
            mean(length / 3, || batch(&mut pool));
            values[0].push(mean(length, || batch(&mut pool)));
        });
        Self { contender, turn }
    }

    /// A turn is one call of `turn`, which takes its own readings.
    pub fn once(contender: Contender, mut turn: impl FnMut(&mut Values) + 'static) -> Self {
        let turn = Box::new(move |_, values: &mut Values| turn(values));
        Self { contender, turn }
    }

    /// Cuts each turn into bursts of a millisecond, and spends `effort` before each with the clock stopped.
    pub fn in_bursts(mut self, effort: Effort) -> Self {
        let turn = Box::new(move |length, values: &mut Values| {
            values[0].push(mean(length, || {
                let mut burst = [Vec::new()];
                effort.spend();
                (self.turn)(BURST, &mut burst);
                burst[0][0]
            }));
        });
        Self { turn, ..self }
    }

    /// Lists this entrant under another name.
    pub fn named(self, contender: Contender) -> Self {
        Self { contender, ..self }
    }
}

fn mean(length: Duration, mut batch: impl FnMut() -> f64) -> f64 {
    let (start, mut sum, mut batches) = (Instant::now(), batch(), 1.0);
    while start.elapsed() < length {
        sum += batch();
        batches += 1.0;
    }
    sum / batches
}

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Quiet,
    /// Waits and sizes, for which the cores' distance hardly matters. A pass has one long turn, with no warm-up.
    Long,
    BesideHogs,
    OneCore,
}

#[derive(Clone)]
pub struct Workload {
    /// The short name by which it is chosen.
    pub name: String,
    pub standings: Vec<Standings>,
    setting: Setting,
    /// Starts fresh pools, so that no workload inherits another's state.
    entrants: Rc<dyn Fn() -> Vec<Entrant>>,
}

impl Workload {
    pub fn new(
        name: impl Into<String>,
        rows: impl IntoIterator<Item = Row>,
        entrants: impl Fn() -> Vec<Entrant> + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            standings: rows.into_iter().map(Standings::new).collect(),
            setting: Setting::Quiet,
            entrants: Rc::new(entrants),
        }
    }

    pub fn under(mut self, setting: Setting) -> Self {
        let (name, title) = match setting {
            Setting::Quiet | Setting::Long => ("", ""),
            Setting::BesideHogs => ("hogs-", "beside CPU hogs: "),
            Setting::OneCore => ("core-", "on one core: "),
        };
        self.name.insert_str(0, name);
        for standings in &mut self.standings {
            standings.row.title.insert_str(0, title);
        }
        Self { setting, ..self }
    }

    /// One pass: starts the pools, and adds the readings of `rounds` rounds to the standings.
    pub fn race(&mut self, rounds: usize, cores: usize) {
        let (setting, rows) = (self.setting, self.standings.len());
        let _one_core = (setting == Setting::OneCore).then(OneCore::hold);
        let mut entrants = Vec::from_iter((self.entrants)().into_iter().enumerate());
        if setting != Setting::Long {
            for (_, entrant) in &mut entrants {
                (entrant.turn)(Duration::ZERO, &mut vec![Vec::new(); rows]);
            }
        }
        let (hogs, length, rounds) = match setting {
            Setting::BesideHogs => (cores, TURN_BESIDE_HOGS, rounds),
            Setting::Long => (0, TURN, 1),
            Setting::Quiet | Setting::OneCore => (0, TURN, rounds),
        };
        let _hogs = Hogs::start(hogs);
        let has_distance =
            matches!(setting, Setting::Quiet | Setting::BesideHogs) && Distance::can_be_measured();
        let settle_and_measure = || {
            thread::sleep(SETTLE);
            has_distance.then(Distance::measure)
        };

        let mut before = settle_and_measure();
        for _ in 0..rounds {
            fastrand::shuffle(&mut entrants);
            for (index, entrant) in &mut entrants {
                let mut values = vec![Vec::new(); rows];
                (entrant.turn)(length, &mut values);
                let after = settle_and_measure();
                for (standings, values) in self.standings.iter_mut().zip(values) {
                    let reading = |value| Reading {
                        value,
                        distances: [before, after],
                    };
                    standings.add(*index, entrant.contender, values.into_iter().map(reading));
                }
                before = after;
            }
        }
    }
}
