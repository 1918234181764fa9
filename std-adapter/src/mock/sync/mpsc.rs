//! Stands in for `std::sync::mpsc`. The errors are std's own.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use std::time::Duration;
use std::{fmt, mem};

use super::monitor::Monitor;
use crate::platform::simulation::Point;

type Channel<T> = Arc<Monitor<State<T>>>;

struct State<T> {
    /// With a bound of 0 it holds the message of the one sender that waits for the receiver.
    queue: VecDeque<T>,
    bound: usize,
    received: u64,
    senders: usize,
    has_receiver: bool,
    receiver_waits: bool,
}

impl<T> State<T> {
    fn receive(&mut self) -> Result<T, TryRecvError> {
        self.receiver_waits = false;
        let message = self.queue.pop_front().ok_or(match self.senders {
            0 => TryRecvError::Disconnected,
            _ => TryRecvError::Empty,
        })?;
        self.received += 1;
        Ok(message)
    }
}

/// As [`std::sync::mpsc::channel`]. Reports name it by the line of this call.
#[must_use]
#[track_caller]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = sync_channel(usize::MAX);
    (Sender(sender), receiver)
}

/// As [`std::sync::mpsc::sync_channel`]. Reports name it by the line of this call.
#[must_use]
#[track_caller]
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    let state = State {
        queue: VecDeque::new(),
        bound,
        received: 0,
        senders: 1,
        has_receiver: true,
        receiver_waits: false,
    };
    let channel = Arc::new(Monitor::new("channel", state));
    let sender = SyncSender(Arc::clone(&channel));
    (sender, Receiver(channel, PhantomData))
}

/// As [`std::sync::mpsc::Sender`].
pub struct Sender<T>(SyncSender<T>);

impl<T> Sender<T> {
    /// Queues `message`, and never blocks.
    ///
    /// # Errors
    ///
    /// Hands it back if the receiver has gone.
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.send(message)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// As [`std::sync::mpsc::SyncSender`].
pub struct SyncSender<T>(Channel<T>);

impl<T> SyncSender<T> {
    /// Blocks until there is room for `message` or, with a bound of 0, until it has been received.
    ///
    /// # Errors
    ///
    /// Hands it back if the receiver has gone.
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        let (channel, point) = (&self.0, Point::here("send"));
        channel.switch(point);
        let (mut unsent, mut awaited) = (Some(message), None);
        channel.wait_for(point, Duration::MAX, |state| {
            if state.has_receiver && state.queue.len() < state.bound.max(1) {
                state.queue.extend(unsent.take());
                awaited = (state.bound == 0).then_some(state.received + 1);
            }
            (unsent.is_none() || !state.has_receiver).then_some(())
        });
        channel.notify();
        if let Some(count) = awaited {
            channel.wait_for(point, Duration::MAX, |state| {
                if state.received < count && !state.has_receiver {
                    unsent = state.queue.pop_front();
                }
                (state.received >= count || !state.has_receiver).then_some(())
            });
        }
        unsent.map_or(Ok(()), |message| Err(SendError(message)))
    }

    /// As [`send`](Self::send), without blocking.
    ///
    /// # Errors
    ///
    /// Hands it back if that would block, or the receiver has gone.
    #[track_caller]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.0.switch(Point::here("try_send"));
        self.0.with(|state| {
            if !state.has_receiver {
                Err(TrySendError::Disconnected(message))
            } else if state.queue.len() < state.bound.max(state.receiver_waits.into()) {
                state.queue.push_back(message);
                Ok(())
            } else {
                Err(TrySendError::Full(message))
            }
        })?;
        self.0.notify();
        Ok(())
    }
}

impl<T> Clone for SyncSender<T> {
    fn clone(&self) -> Self {
        self.0.with(|state| state.senders += 1);
        Self(Arc::clone(&self.0))
    }
}

impl<T> Drop for SyncSender<T> {
    fn drop(&mut self) {
        // Nobody can tell that any but the last has gone.
        if self.0.with(|state| state.senders == 1) {
            self.0.switch(Point::without_site("drop(sender)"));
        }
        let was_last = self.0.with(|state| {
            state.senders -= 1;
            state.senders == 0
        });
        if was_last {
            self.0.notify();
        }
    }
}

/// As [`std::sync::mpsc::Receiver`]. Like that, it is not `Sync`.
pub struct Receiver<T>(Channel<T>, PhantomData<std::sync::mpsc::Receiver<()>>);

impl<T> Receiver<T> {
    /// Blocks until there is a message.
    ///
    /// # Errors
    ///
    /// If there is none, and every sender has gone.
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        let received = self.receive(Point::here("recv"), Duration::MAX);
        received.or(Err(RecvError))
    }

    /// As [`recv`](Self::recv), for `limit` at most.
    ///
    /// # Errors
    ///
    /// If the time is up, or every sender has gone.
    #[track_caller]
    pub fn recv_timeout(&self, limit: Duration) -> Result<T, RecvTimeoutError> {
        let received = self.receive(Point::here("recv_timeout"), limit);
        received.map_err(|error| match error {
            TryRecvError::Empty => RecvTimeoutError::Timeout,
            TryRecvError::Disconnected => RecvTimeoutError::Disconnected,
        })
    }

    /// As [`recv`](Self::recv), without blocking.
    ///
    /// # Errors
    ///
    /// If there is no message.
    #[track_caller]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.receive(Point::here("try_recv"), Duration::ZERO)
    }

    /// The messages, until every sender has gone. It blocks for each.
    #[track_caller]
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self, Point::here("recv"))
    }

    /// The messages that have arrived.
    #[track_caller]
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self, Point::here("try_recv"))
    }

    fn receive(&self, point: Point, limit: Duration) -> Result<T, TryRecvError> {
        self.0.switch(point);
        let received = self.0.wait_for(point, limit, |state| {
            let received = state.receive();
            let is_empty = matches!(received, Err(TryRecvError::Empty));
            state.receiver_waits = is_empty && !limit.is_zero();
            (!is_empty).then_some(received)
        });
        // A `try_send` may have counted on this wait just as it ended.
        let received = received.unwrap_or_else(|| self.0.with(State::receive));
        received.inspect(|_| self.0.notify())
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.switch(Point::without_site("drop(receiver)"));
        let unread = self.0.with(|state| {
            state.has_receiver = false;
            (state.bound > 0).then(|| mem::take(&mut state.queue))
        });
        self.0.notify();
        drop(unread); // User code, so outside the lock.
    }
}

/// What [`Receiver::iter`] gives.
pub struct Iter<'a, T>(&'a Receiver<T>, Point);

/// What [`Receiver::try_iter`] gives.
pub struct TryIter<'a, T>(&'a Receiver<T>, Point);

/// As [`Iter`], but it owns the receiver.
pub struct IntoIter<T>(Receiver<T>, Point);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.receive(self.1, Duration::MAX).ok()
    }
}

impl<T> Iterator for TryIter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.receive(self.1, Duration::ZERO).ok()
    }
}

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.receive(self.1, Duration::MAX).ok()
    }
}

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    #[track_caller]
    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    #[track_caller]
    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self, Point::here("recv"))
    }
}

macro_rules! opaque_debug {
    ($($name:ident $(<$lifetime:lifetime>)?),+) => {$(
        impl<T> fmt::Debug for $name<$($lifetime,)? T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}

opaque_debug! { Sender, SyncSender, Receiver, Iter<'_>, TryIter<'_>, IntoIter }
