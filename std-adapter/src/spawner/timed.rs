//! Starting work later.

use std::time::Duration;

use millpond_core::internal::timer_error;

use super::Spawner;
use crate::platform::checked::Call;
use crate::scheduler::Timed;
use crate::{Platform, Timer, TimerError, TimerErrorKind};

impl<P: Platform> Spawner<P> {
    /// Runs `f` once, on the first worker to be free after `delay`. Due work and queued tasks take turns.
    ///
    /// Timed work waits apart from the queues, so no bound applies. A stop cancels it unless it is
    /// already due.
    ///
    /// Of the spawner's options it takes only the label and the token. A cancelled token keeps it from
    /// running, but is no error, and its closure is dropped only when it comes due.
    ///
    /// In a group, due work enters the queue past the bound, and obeys the cap and the weight. Until it
    /// starts, [`Timer::cancel`], the token and the group's `cancel_all` all reach it there.
    ///
    /// ```
    /// use std::{sync::mpsc, time::Duration};
    ///
    /// let pool = millpond::ThreadPool::new(1);
    /// let (sender, receiver) = mpsc::channel();
    /// pool.post_after(Duration::from_millis(5), move || sender.send("due").unwrap())?;
    /// assert_eq!(receiver.recv()?, "due");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Hands `f` back if the pool is stopped.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn post_after<F>(&self, delay: Duration, f: F) -> Result<Timer, TimerError<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let _call = Call::enter("post_after");
        self.schedule((delay, None), f, |f| {
            let mut f = Some(f);
            Box::new(move || f.take().into_iter().for_each(|f| f()))
        })
    }

    /// Runs `f` every `period`, starting one period from now, until it is cancelled or the pool
    /// stops.
    ///
    /// The rate is fixed, runs never overlap, and ticks that are missed are skipped. Each run
    /// counts as a submission, and one that panics does not end the series.
    ///
    /// ```
    /// use std::{sync::mpsc, time::Duration};
    ///
    /// let pool = millpond::ThreadPool::new(1);
    /// let (sender, ticks) = mpsc::channel();
    /// let heartbeat = pool.post_every(Duration::from_millis(2), move || sender.send(()).unwrap())?;
    /// assert_eq!(ticks.iter().take(3).count(), 3);
    /// assert!(heartbeat.cancel());
    /// # pool.shutdown();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Hands `f` back if `period` is zero or the pool is stopped.
    #[doc(alias = "schedule_every")]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn post_every<F>(&self, period: Duration, f: F) -> Result<Timer, TimerError<F>>
    where
        F: FnMut() + Send + 'static,
    {
        let _call = Call::enter("post_every");
        if period.is_zero() {
            return Err(timer_error(TimerErrorKind::ZeroPeriod, f));
        }
        self.schedule((period, Some(period)), f, |f| Box::new(f))
    }

    fn schedule<F>(
        &self,
        times: (Duration, Option<Duration>),
        f: F,
        erase: fn(F) -> Box<dyn FnMut() + Send>,
    ) -> Result<Timer, TimerError<F>> {
        let (options, mut f) = (self.options(crate::TaskOptions::new()), Some(f));
        let timer = Timed::schedule(&self.pool, self.group.as_ref(), options, times, &mut || {
            erase(f.take().expect("it is taken once"))
        });
        timer.ok_or_else(|| {
            timer_error(
                TimerErrorKind::Stopped,
                f.expect("work that is refused is not taken"),
            )
        })
    }
}
