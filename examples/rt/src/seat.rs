//! No task can be made at run time, so a thread is handed to one that is waiting for it.

use core::cell::RefCell;

use critical_section::Mutex;
use millpond_core::Entry;

use crate::token::Thread;

/// Where one task takes threads to run, one after another. Exactly one task must [`serve`] it.
pub struct Seat(Mutex<RefCell<State>>);

struct State {
    is_taken: bool,
    entry: Option<Entry>,
    /// `None` until its task has begun to run.
    server: Option<Thread>,
}

impl Seat {
    /// A free seat.
    #[expect(clippy::new_without_default, reason = "of use only in a static")]
    pub const fn new() -> Self {
        Self(Mutex::new(RefCell::new(State {
            is_taken: false,
            entry: None,
            server: None,
        })))
    }

    fn with<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        critical_section::with(|section| f(&mut self.0.borrow_ref_mut(section)))
    }

    /// Takes the thread out of `entry`, and returns true, if the seat is free.
    pub(crate) fn offer(&self, entry: &mut Option<Entry>) -> bool {
        let server = self.with(|state| {
            if !core::mem::replace(&mut state.is_taken, true) {
                state.entry = entry.take();
            }
            state.server
        });
        if let (None, Some(server)) = (&entry, server) {
            server.wake();
        }
        entry.is_none()
    }
}

/// The body of a worker's task. It never returns.
pub fn serve(seat: &'static Seat) {
    loop {
        let me = Thread::current();
        let entry = seat.with(|state| {
            state.server = Some(me);
            state.entry.take()
        });
        let Some(entry) = entry else {
            me.wait(None);
            continue;
        };
        entry.run();
        // In one step, so that whoever has joined the thread finds the seat free.
        seat.with(|state| {
            state.is_taken = false;
            me.end();
        });
    }
}
