//! The methods that a scheduler has with threads or without.

/// For a `StaticScheduler`, in a module that has its own `Handle` and `ResultSlot`.
macro_rules! shared_methods {
    () => {
        /// Queues `f`, with no way to wait for it. The rejection policy may make this run `f` or, on a
        /// scheduler with threads, block.
        ///
        /// # Errors
        ///
        /// Hands `f` back, with the reason, if it was refused.
        #[inline(always)]
        pub fn post<F: FnOnce() + Send + 'static>(&self, f: F) -> Result<(), Rejected<F>> {
            self.post_with(TaskOptions::new(), f)
        }

        /// As [`post`](Self::post), with options.
        ///
        /// # Errors
        ///
        /// Hands `f` back, with the reason, if it was refused, or is already cancelled or expired.
        #[inline(always)]
        pub fn post_with<F: FnOnce() + Send + 'static>(
            &self,
            options: impl Into<TaskOptions>,
            f: F,
        ) -> Result<(), Rejected<F>> {
            calls::post(self.engine(), options.into(), f, Engine::submit)
        }

        /// Queues `f` if there is room now, whatever the rejection policy. It never blocks, and never
        /// runs or drops a task, so an interrupt handler may call it.
        ///
        /// # Errors
        ///
        /// Hands `f` back, with the reason, if it was not queued.
        #[inline(always)] // So that the options which it is not given link nothing.
        pub fn try_post<F: FnOnce() + Send + 'static>(
            &self,
            options: impl Into<TaskOptions>,
            f: F,
        ) -> Result<(), Rejected<F>> {
            calls::post(self.engine(), options.into(), f, Engine::try_submit)
        }

        /// Queues `f`, with its result going to `slot`. A refused task gives a finished handle. The
        /// rejection policy applies as for [`post`](Self::post).
        ///
        /// # Errors
        ///
        /// Hands `f` back if `slot` is still in use.
        #[inline]
        pub fn submit<T: Send, F>(
            &'static self,
            slot: &'static ResultSlot<P, T>,
            f: F,
        ) -> Result<Handle<P, T>, SlotInUse<F>>
        where
            F: FnOnce() -> T + Send + 'static,
        {
            self.submit_with(TaskOptions::new(), slot, f)
        }

        /// As [`submit`](Self::submit), with options.
        ///
        /// # Errors
        ///
        /// Hands `f` back if `slot` is still in use.
        #[inline]
        pub fn submit_with<T: Send, F>(
            &'static self,
            options: impl Into<TaskOptions>,
            slot: &'static ResultSlot<P, T>,
            f: F,
        ) -> Result<Handle<P, T>, SlotInUse<F>>
        where
            F: FnOnce() -> T + Send + 'static,
        {
            let call = |f: F, _: &TaskContext<'_>| f();
            calls::submit(self.engine(), self as _, options.into(), &slot.0, f, call).map(Handle)
        }

        /// As [`submit`](Self::submit), for a task that watches its context for cancellation.
        ///
        /// # Errors
        ///
        /// Hands `f` back if `slot` is still in use.
        #[inline]
        pub fn handle<T: Send, F>(
            &'static self,
            slot: &'static ResultSlot<P, T>,
            f: F,
        ) -> Result<Handle<P, T>, SlotInUse<F>>
        where
            F: FnOnce(&TaskContext<'_>) -> T + Send + 'static,
        {
            self.handle_with(TaskOptions::new(), slot, f)
        }

        /// As [`handle`](Self::handle), with options.
        ///
        /// # Errors
        ///
        /// Hands `f` back if `slot` is still in use.
        #[inline]
        pub fn handle_with<T: Send, F>(
            &'static self,
            options: impl Into<TaskOptions>,
            slot: &'static ResultSlot<P, T>,
            f: F,
        ) -> Result<Handle<P, T>, SlotInUse<F>>
        where
            F: FnOnce(&TaskContext<'_>) -> T + Send + 'static,
        {
            let call = |f: F, context: &TaskContext<'_>| f(context);
            calls::submit(self.engine(), self as _, options.into(), &slot.0, f, call).map(Handle)
        }

        /// As [`try_post`](Self::try_post), with the result going to `slot`. An interrupt handler may
        /// call it.
        ///
        /// # Errors
        ///
        /// Hands `f` back, with the cause, if it was not queued. It has not taken `slot` then.
        #[inline]
        pub fn try_submit<T: Send, F>(
            &'static self,
            options: impl Into<TaskOptions>,
            slot: &'static ResultSlot<P, T>,
            f: F,
        ) -> Result<Handle<P, T>, TrySubmitError<F>>
        where
            F: FnOnce() -> T + Send + 'static,
        {
            calls::try_submit(self.engine(), self as _, options.into(), &slot.0, f).map(Handle)
        }

        /// Queues `f` once there is room, whatever the rejection policy. Producers are let in by
        /// priority, and then in order. Dropping the future drops `f`, uncounted.
        ///
        /// # Errors
        ///
        /// Hands `f` back if the scheduler is not running, or if the task is cancelled or has expired
        /// when the future is polled. Neither of those two wakes it.
        pub fn post_when_ready<F: FnOnce() + Send + 'static>(
            &self,
            options: impl Into<TaskOptions>,
            f: F,
        ) -> impl Future<Output = Result<(), Rejected<F>>> + Send {
            calls::post_when_ready(self.engine(), options.into(), f)
        }

        /// As [`post_when_ready`](Self::post_when_ready), with the result going to `slot`. A refused
        /// task gives a finished handle. Dropping the future frees `slot`.
        ///
        /// # Errors
        ///
        /// Hands `f` back, at once, if `slot` is still in use.
        pub fn submit_when_ready<T: Send, F>(
            &'static self,
            options: impl Into<TaskOptions>,
            slot: &'static ResultSlot<P, T>,
            f: F,
        ) -> Result<impl Future<Output = Handle<P, T>> + Send, SlotInUse<F>>
        where
            F: FnOnce() -> T + Send + 'static,
        {
            let handle =
                |claim, key, deadline| Handle(RawHandle::new(self as _, claim, key, deadline));
            calls::submit_when_ready(self.engine(), options.into(), &slot.0, f, handle)
        }

        /// Runs `f` once, as soon after `delay` as a worker is free. Due work and queued tasks take
        /// turns. With no `TIMERS`, a call fails the build.
        ///
        /// # Errors
        ///
        /// Hands `f` back if the scheduler is not running, or all `TIMERS` slots are taken.
        pub fn post_after<F: FnOnce() + Send + 'static>(
            &'static self,
            delay: Duration,
            f: F,
        ) -> Result<Timer, TimerError<F>> {
            let () = Self::HAS_TIMERS;
            calls::post_after(self, delay, f)
        }

        /// Runs `f` every `period`, starting one period from now, until it is cancelled or the
        /// scheduler stops. Runs never overlap, and ticks that are missed are skipped.
        ///
        /// # Errors
        ///
        /// As [`post_after`](Self::post_after), and if `period` is zero.
        pub fn post_every<F: FnMut() + Send + 'static>(
            &'static self,
            period: Duration,
            f: F,
        ) -> Result<Timer, TimerError<F>> {
            let () = Self::HAS_TIMERS;
            calls::post_every(self, period, f)
        }

        const HAS_TIMERS: () = assert!(
            TIMERS > 0,
            "this scheduler has no slot for timed work: raise TIMERS, or use a WorkItem"
        );

        /// Keeps `slots` of each queue for tasks of `priority` or higher, so that less urgent ones
        /// cannot crowd them out. It replaces any earlier reservation for that priority.
        ///
        /// A task finds a queue full once the only free slots are as many as are reserved for the
        /// priorities above its own. That holds for every call and policy. Tasks already queued stay.
        ///
        /// While any slot is reserved, producers wait for room by priority even under `Fifo` and `Lifo`.
        /// There, one that was waiting before the first reservation counts as `Lowest`, so reserve early.
        pub fn reserve(&self, priority: Priority, slots: usize) {
            self.engine().reserve(priority, slots.min(CAPACITY));
        }

        /// How many tasks of `priority` have been rejected or discarded. The count wraps.
        pub fn refusals(&self, priority: Priority) -> u32 {
            self.engine()
                .lock(|state| state.refusals[priority as usize])
        }

        /// The most tasks that have waited in one queue at once.
        pub fn peak_queue_size(&self) -> usize {
            self.engine().peak_queue_size()
        }

        /// Reads the platform's clock, which is the one that deadlines use.
        pub fn now(&self) -> Instant {
            self.platform().now()
        }

        /// How many tasks are queued.
        pub fn pending(&self) -> usize {
            self.engine().pending()
        }

        /// A snapshot of the counters. It stays readable after shutdown.
        pub fn metrics(&self) -> Metrics {
            self.engine().metrics()
        }

        /// Cancels every queued task, and returns how many. Running tasks, timed work and work
        /// items go on.
        pub fn clear(&self) -> usize {
            self.engine().clear()
        }

        /// As [`clear`](Self::clear), and every running task's context reads as cancelled.
        pub fn cancel_all(&self) -> usize {
            self.engine().cancel_all()
        }

        /// Whether it has been stopped. It may still be draining.
        pub fn is_stopped(&self) -> bool {
            self.engine().is_stopped()
        }
    };
}
pub(crate) use shared_methods;
