//! A caught panic.

#[cfg(feature = "alloc")]
use alloc::{boxed::Box, string::String};
#[cfg(feature = "alloc")]
use core::any::Any;
use core::fmt;

#[cfg(feature = "alloc")]
use sync_wrapper::SyncWrapper;

/// A panic caught at a task's boundary. Two are equal if their messages are.
pub struct Panic(Payload);

/// Text is kept apart from other payloads, which need not be `Sync` and so cannot be looked at.
enum Payload {
    Literal(&'static str),
    #[cfg(feature = "alloc")]
    #[expect(clippy::box_collection, reason = "it arrives boxed and leaves boxed")]
    Formatted(Box<String>),
    #[cfg(feature = "alloc")]
    Other(SyncWrapper<Box<dyn Any + Send>>),
}

impl Panic {
    /// The message, if the payload is text, as it is for `panic!`.
    pub fn message(&self) -> Option<&str> {
        match &self.0 {
            Payload::Literal(message) => Some(message),
            #[cfg(feature = "alloc")]
            Payload::Formatted(message) => Some(message),
            #[cfg(feature = "alloc")]
            Payload::Other(_) => None,
        }
    }

    /// The payload, to downcast or to pass to `std::panic::resume_unwind`.
    #[cfg(feature = "alloc")]
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        match self.0 {
            Payload::Literal(message) => Box::new(message),
            Payload::Formatted(message) => message,
            Payload::Other(payload) => payload.into_inner(),
        }
    }
}

/// For a platform that catches panics without an allocator.
impl From<&'static str> for Panic {
    fn from(message: &'static str) -> Self {
        Self(Payload::Literal(message))
    }
}

/// Wraps what `std::panic::catch_unwind` returns.
#[cfg(feature = "alloc")]
impl From<Box<dyn Any + Send>> for Panic {
    fn from(payload: Box<dyn Any + Send>) -> Self {
        if let Some(&message) = payload.downcast_ref::<&'static str>() {
            return message.into();
        }
        Self(match payload.downcast() {
            Ok(message) => Payload::Formatted(message),
            Err(other) => Payload::Other(SyncWrapper::new(other)),
        })
    }
}

impl PartialEq for Panic {
    fn eq(&self, other: &Self) -> bool {
        self.message() == other.message()
    }
}

impl Eq for Panic {}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Panic").field(&self.message()).finish()
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message() {
            Some(message) => write!(f, "task panicked: {message}"),
            None => f.write_str("task panicked"),
        }
    }
}

impl core::error::Error for Panic {}
