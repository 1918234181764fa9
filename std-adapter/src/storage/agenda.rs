//! Any amount of timed work.

use std::collections::BTreeMap;

use millpond_core::Instant;
use millpond_core::internal::{Agenda, Appointment, Timed, TimerId};

pub(crate) struct GrowableAgenda<J> {
    in_order: BTreeMap<Appointment, Timed<J>>,
    due_by_id: BTreeMap<TimerId, Instant>,
}

impl<J: Send> Agenda<J> for GrowableAgenda<J> {
    const EMPTY: Self = Self {
        in_order: BTreeMap::new(),
        due_by_id: BTreeMap::new(),
    };
    const CAPACITY: usize = usize::MAX;

    fn insert(&mut self, appointment: Appointment, timed: Timed<J>) -> Option<Timed<J>> {
        self.due_by_id.insert(appointment.id, appointment.due);
        self.in_order.insert(appointment, timed);
        None
    }

    fn remove(&mut self, id: TimerId) -> Option<Timed<J>> {
        let due = self.due_by_id.remove(&id)?;
        self.in_order.remove(&Appointment { due, id })
    }

    fn first(&self) -> Option<Appointment> {
        self.in_order.keys().next().copied()
    }

    fn last(&self) -> Option<Appointment> {
        self.in_order.keys().next_back().copied()
    }
}
