//! Starting work later.

use std::time::Duration;

use millpond_core::internal::timer_error;

use super::Spawner;
use crate::platform::checked::Call;
use crate::scheduler::Timed;
use crate::{Platform, Timer, TimerError, TimerErrorKind};

impl<P: Platform> Spawner<P> {
    #[doc = crate::spawner::doc_of!(post_after)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn post_after<F>(&self, delay: Duration, f: F) -> Result<Timer, TimerError<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let _call = Call::enter("post_after");
        self.schedule(delay, None, f, |f| {
            let mut f = Some(f);
            Box::new(move || f.take().map_or((), |f| f()))
        })
    }

    #[doc = crate::spawner::doc_of!(post_every)]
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
        self.schedule(period, Some(period), f, |f| Box::new(f))
    }

    fn schedule<F>(
        &self,
        delay: Duration,
        period: Option<Duration>,
        f: F,
        erase: fn(F) -> Box<dyn FnMut() + Send>,
    ) -> Result<Timer, TimerError<F>> {
        let (options, mut f) = (self.options(crate::TaskOptions::new()), Some(f));
        let (pool, group) = (&self.pool, self.group.as_ref());
        let closure = &mut || erase(f.take().expect("it is taken once"));
        let timer = Timed::schedule(pool, group, options, delay, period, closure);
        let refusal = || timer_error(TimerErrorKind::Stopped, f.expect("it has not been taken"));
        timer.ok_or_else(refusal)
    }
}
