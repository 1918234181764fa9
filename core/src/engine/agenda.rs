//! Where timed work waits: apart from the queues, so that a full one cannot lose it.

use crate::Instant;
use crate::time::Nanos;

/// Counts the timed work that a pool has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerId(pub(super) u64);

/// When some timed work is due, and which it is. Ties go to the one added first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Appointment {
    pub due: Instant,
    pub id: TimerId,
}

/// Timed work in an agenda.
pub struct Timed<J> {
    /// `None` while periodic work runs: the entry stays, to keep its slot and to be cancelled.
    pub(super) job: Option<J>,
    pub(super) period: Option<Nanos>,
}

/// Timed work, in order of [`Appointment`].
pub trait Agenda<J>: Send {
    const EMPTY: Self;

    /// With none, all the code for timed work drops out.
    const CAPACITY: usize;

    /// Returns `timed` if there is no room.
    #[must_use]
    fn insert(&mut self, appointment: Appointment, timed: Timed<J>) -> Option<Timed<J>>;

    fn remove(&mut self, id: TimerId) -> Option<Timed<J>>;

    fn first(&self) -> Option<Appointment>;

    fn last(&self) -> Option<Appointment>;
}

/// Unsorted: for the handful of timers that firmware has, a scan is the least code.
pub(crate) struct FixedAgenda<J, const N: usize>(heapless::Vec<(Appointment, Timed<J>), N>);

impl<J: Send, const N: usize> Agenda<J> for FixedAgenda<J, N> {
    const EMPTY: Self = Self(heapless::Vec::new());
    const CAPACITY: usize = N;

    fn insert(&mut self, appointment: Appointment, timed: Timed<J>) -> Option<Timed<J>> {
        self.0
            .push((appointment, timed))
            .err()
            .map(|(_, timed)| timed)
    }

    fn remove(&mut self, id: TimerId) -> Option<Timed<J>> {
        let index = self
            .0
            .iter()
            .position(|(appointment, _)| appointment.id == id)?;
        Some(self.0.swap_remove(index).1)
    }

    fn first(&self) -> Option<Appointment> {
        self.0
            .iter()
            .take(N)
            .map(|(appointment, _)| *appointment)
            .min()
    }

    fn last(&self) -> Option<Appointment> {
        self.0
            .iter()
            .take(N)
            .map(|(appointment, _)| *appointment)
            .max()
    }
}
