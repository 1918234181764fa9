//! A crowded host, on which a thread that spins keeps the one it waits for from running.

#[cfg(target_os = "linux")]
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// Until it is dropped, the caller and the threads that it starts share one core. Only on Linux.
pub struct OneCore(#[cfg(target_os = "linux")] CpuSet);

impl OneCore {
    pub const IS_POSSIBLE: bool = cfg!(target_os = "linux");

    #[cfg(target_os = "linux")]
    pub fn hold() -> Self {
        let (before, mut one) = (sched_getaffinity(None).unwrap(), CpuSet::new());
        one.set(sched_getcpu());
        sched_setaffinity(None, &one).unwrap();
        Self(before)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn hold() -> Self {
        unreachable!("no row asks for it here")
    }
}

#[cfg(target_os = "linux")]
impl Drop for OneCore {
    fn drop(&mut self) {
        sched_setaffinity(None, &self.0).unwrap();
    }
}
