//! Waiting for a thread. The run schedules the wait, and std's handle then gives the outcome.

use std::{fmt, thread};

use super::park::Thread;
use crate::platform::simulation::{Effect, Point, RunThread};

macro_rules! handle {
    ($name:ident $(<$scope:lifetime>)?) => {
        #[doc = concat!("As [`std::thread::", stringify!($name), "`].")]
        pub struct $name<$($scope,)? T> {
            real: thread::$name<$($scope,)? T>,
            thread: Thread,
        }

        impl<$($scope,)? T> $name<$($scope,)? T> {
            pub(super) fn new(real: thread::$name<$($scope,)? T>, in_run: Option<RunThread>) -> Self {
                let thread = Thread { real: real.thread().clone(), in_run };
                Self { real, thread }
            }

            /// Blocks until the thread has ended, and gives its value.
            ///
            /// # Errors
            ///
            /// The payload, if it panicked.
            ///
            /// # Panics
            ///
            /// If the thread belongs to a run and has not ended, and the caller is outside that run.
            #[track_caller]
            pub fn join(self) -> thread::Result<T> {
                if let Some(RunThread { run, id }) = &self.thread.in_run {
                    self.thread.switch(Point::here("join"), Effect::Join(*id));
                    let has_ended = run.world().threads[*id].has_ended();
                    assert!(has_ended, "a thread of a run was joined from outside that run");
                    run.world().read_panic_of(*id);
                }
                self.real.join()
            }

            /// Whether the thread's closure has returned or panicked.
            #[track_caller]
            pub fn is_finished(&self) -> bool {
                self.thread.switch(Point::here("is_finished"), Effect::Read);
                self.real.is_finished()
            }

            /// The thread, to name or to unpark.
            pub fn thread(&self) -> &Thread {
                &self.thread
            }
        }

        impl<$($scope,)? T> fmt::Debug for $name<$($scope,)? T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.real.fmt(f)
            }
        }
    };
}

handle!(JoinHandle);
handle!(ScopedJoinHandle<'scope>);
