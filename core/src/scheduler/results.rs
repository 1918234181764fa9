//! What a result slot and its handle have with threads or without.

/// For the `ResultSlot` and `Handle` of the calling module, whose `Platform` bounds them.
macro_rules! shared_result_impls {
    () => {
        impl<P: Platform, T> ResultSlot<P, T> {
            $crate::sync::const_fn! {
                /// A free slot.
                pub fn new() -> Self {
                    Self($crate::task::Slot::vacant())
                }
            }
        }

        impl<P: Platform, T> Default for ResultSlot<P, T> {
            fn default() -> Self {
                Self::new()
            }
        }

        impl<P: Platform, T> core::fmt::Debug for ResultSlot<P, T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                let status = self.0.progress().status();
                f.debug_tuple("ResultSlot").field(&status).finish()
            }
        }

        impl<P: Platform, T> Handle<P, T> {
            /// Takes the result and frees the slot, if the task has ended. It never waits, and
            /// never runs or drops a task, so an interrupt handler may call it.
            ///
            /// # Panics
            ///
            /// If the handle has already given its result.
            pub fn try_join(&mut self) -> Option<Result<T, $crate::TaskError>> {
                self.0.try_join()
            }
        }

        impl<P: Platform, T> Future for Handle<P, T> {
            type Output = Result<T, $crate::TaskError>;

            fn poll(
                mut self: core::pin::Pin<&mut Self>,
                context: &mut core::task::Context<'_>,
            ) -> core::task::Poll<Self::Output> {
                self.0.poll(context)
            }
        }

        impl<P: Platform, T> core::fmt::Debug for Handle<P, T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                core::fmt::Debug::fmt(&self.0, f)
            }
        }
    };
}
pub(crate) use shared_result_impls;
