//! Runs the contenders in turn, and sums up their readings. Lower is always better.

use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use crate::contenders::Contender;
use crate::figures::quantile;
use crate::load::Hogs;
use crate::one_core::OneCore;

/// The least length of a turn. Beside hogs it must span many of the kernel's time slices.
const TURN: Duration = Duration::from_millis(15);
const TURN_BESIDE_HOGS: Duration = Duration::from_millis(50);
/// Lets the last contender's workers stop spinning before the next one starts.
const SETTLE: Duration = Duration::from_millis(1);

/// A line of the table.
#[derive(Clone)]
pub struct Row {
    pub name: String,
    pub unit: &'static str,
    pub quantile: f64,
    pub floor: Option<Floor>,
}

/// The least ratio that Millpond aims for.
#[derive(Clone, Copy)]
pub struct Floor {
    pub ratio: f64,
    /// `None` means the best peer.
    pub against: Option<Contender>,
}

impl Row {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            unit: "ns/task",
            quantile: 0.5,
            floor: None,
        }
    }

    pub fn unit(self, unit: &'static str) -> Self {
        Self { unit, ..self }
    }

    pub fn quantile(self, quantile: f64) -> Self {
        Self { quantile, ..self }
    }

    pub fn floor(self, ratio: f64) -> Self {
        self.floor_against(None, ratio)
    }

    pub fn floor_against(self, against: Option<Contender>, ratio: f64) -> Self {
        let floor = Some(Floor { ratio, against });
        Self { floor, ..self }
    }
}

/// One list of readings for each row of a workload.
pub type Readings = [Vec<f64>];
type Turn = dyn FnMut(Duration, &mut Readings);

/// One way of using one pool. A contender may enter several, and its best counts.
pub struct Entrant {
    contender: Contender,
    turn: Box<Turn>,
}

impl Entrant {
    /// A turn repeats `batch` until its time is up, and reads the mean.
    pub fn repeating(contender: Contender, mut batch: impl FnMut() -> f64 + 'static) -> Self {
        let turn = Box::new(move |length, readings: &mut Readings| {
            let (start, mut sum, mut batches) = (Instant::now(), batch(), 1.0);
            while start.elapsed() < length {
                sum += batch();
                batches += 1.0;
            }
            readings[0].push(sum / batches);
        });
        Self { contender, turn }
    }

    /// A turn is one call of `turn`, which takes its own readings.
    pub fn once(contender: Contender, mut turn: impl FnMut(&mut Readings) + 'static) -> Self {
        let turn = Box::new(move |_, readings: &mut Readings| turn(readings));
        Self { contender, turn }
    }
}

pub struct Workload {
    pub rows: Vec<Row>,
    hogs: usize,
    is_on_one_core: bool,
    /// Starts fresh pools, so that no workload inherits another's state.
    entrants: Box<dyn FnOnce() -> Vec<Entrant>>,
}

impl Workload {
    pub fn new(
        rows: impl Into<Vec<Row>>,
        entrants: impl FnOnce() -> Vec<Entrant> + 'static,
    ) -> Self {
        Self {
            rows: rows.into(),
            hogs: 0,
            is_on_one_core: false,
            entrants: Box::new(entrants),
        }
    }

    pub fn beside_hogs(self, hogs: usize) -> Self {
        Self { hogs, ..self }
    }

    pub fn on_one_core(self) -> Self {
        let is_on_one_core = true;
        Self {
            is_on_one_core,
            ..self
        }
    }

    pub fn matches(&self, filters: &[String]) -> bool {
        let wanted = |row: &Row| filters.iter().any(|filter| row.name.contains(filter));
        self.rows.iter().any(wanted)
    }

    pub fn race(self, rounds: NonZeroUsize) -> Vec<Standings> {
        let blank = || vec![Vec::new(); self.rows.len()];
        let _one_core = self.is_on_one_core.then(OneCore::hold);
        let mut entrants = (self.entrants)();
        for entrant in &mut entrants {
            (entrant.turn)(Duration::ZERO, &mut blank());
        }

        let _hogs = Hogs::start(self.hogs);
        let length = if self.hogs > 0 {
            TURN_BESIDE_HOGS
        } else {
            TURN
        };
        let mut field: Vec<_> = entrants.into_iter().map(|e| (e, blank())).collect();
        for _ in 0..rounds.get() {
            fastrand::shuffle(&mut field);
            for (entrant, readings) in &mut field {
                thread::sleep(SETTLE);
                (entrant.turn)(length, readings);
            }
        }

        let standings = |(index, row): (usize, Row)| Standings {
            row,
            readings: field
                .iter()
                .map(|(entrant, readings)| (entrant.contender, readings[index].clone()))
                .collect(),
        };
        self.rows.into_iter().enumerate().map(standings).collect()
    }
}

/// Every entrant's readings for one row, in the order they were taken.
pub struct Standings {
    pub row: Row,
    readings: Vec<(Contender, Vec<f64>)>,
}

impl Standings {
    /// The contender's figure, if it took part.
    pub fn figure(&self, contender: Contender) -> Option<f64> {
        let (_, readings) = self.best(|other| other == contender)?;
        Some(quantile(readings, self.row.quantile))
    }

    /// Each peer's figure, the best first.
    pub fn peers(&self) -> Vec<(Contender, f64)> {
        let peers = self.readings.iter().map(|entry| entry.0);
        let peers = peers.filter(|&it| it != Contender::Millpond);
        let mut peers = Vec::from_iter(peers.filter_map(|it| Some((it, self.figure(it)?))));
        peers.sort_by(|a, b| a.1.total_cmp(&b.1));
        peers.dedup();
        peers
    }

    /// Against the peer that the floor names, or else the best.
    pub fn headline_ratio(&self) -> Option<f64> {
        let named = self.row.floor.and_then(|floor| floor.against);
        self.ratio(named.or(self.best_peer())?)
    }

    pub fn best_peer(&self) -> Option<Contender> {
        Some(self.best(|other| other != Contender::Millpond)?.0)
    }

    /// The peer's cost over Millpond's. For a median, that is the median of each round's ratio.
    pub fn ratio(&self, peer: Contender) -> Option<f64> {
        if self.row.quantile != 0.5 {
            return Some(self.figure(peer)? / self.figure(Contender::Millpond)?);
        }
        let (_, theirs) = self.best(|other| other == peer)?;
        let (_, ours) = self.best(|other| other == Contender::Millpond)?;
        let ratios: Vec<f64> = theirs.iter().zip(ours).map(|(a, b)| a / b).collect();
        Some(quantile(&ratios, 0.5))
    }

    fn best(&self, among: impl Fn(Contender) -> bool) -> Option<&(Contender, Vec<f64>)> {
        let figure = |readings| quantile(readings, self.row.quantile);
        let candidates = self.readings.iter().filter(|entry| among(entry.0));
        candidates.min_by(|a, b| figure(&a.1).total_cmp(&figure(&b.1)))
    }
}
