//! How a set hears of its members.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::{Wake, Waker};

use millpond_core::Platform;
use millpond_core::internal::Mutex;

/// The indices of the members that have finished, or whose waiters have been roused, in that order.
pub(super) struct Inbox<P: Platform>(Mutex<P::Lock, Mail<P>>);

struct Mail<P: Platform> {
    indices: VecDeque<usize>,
    reader: Option<Reader<P>>,
}

pub(super) enum Reader<P: Platform> {
    Thread(P::Thread),
    Task(Waker),
}

struct Sender<P: Platform> {
    inbox: Arc<Inbox<P>>,
    index: usize,
}

impl<P: Platform> Inbox<P> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Mail {
            indices: VecDeque::new(),
            reader: None,
        }))
    }

    /// A waker that posts `index`.
    pub(super) fn waker(self: &Arc<Self>, index: usize) -> Waker {
        let inbox = Arc::clone(self);
        Arc::new(Sender { inbox, index }).into()
    }

    pub(super) fn next(&self) -> Option<usize> {
        self.0.with(|mail| mail.indices.pop_front())
    }

    /// Has `reader` woken by the next post, if the inbox is empty. Returns whether it is.
    pub(super) fn wait(&self, reader: Reader<P>) -> bool {
        let mut reader = Some(reader); // Whichever is left over is dropped outside the lock.
        self.0.with(|mail| {
            if mail.indices.is_empty() {
                mem::swap(&mut mail.reader, &mut reader);
            }
            mail.indices.is_empty()
        })
    }
}

impl<P: Platform> Wake for Sender<P> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let reader = self.inbox.0.with(|mail| {
            mail.indices.push_back(self.index);
            mail.reader.take()
        });
        match reader {
            Some(Reader::Thread(thread)) => P::unpark(&thread),
            Some(Reader::Task(waker)) => waker.wake(),
            None => {}
        }
    }
}
