//! Having rayon cut a slow loop into short pieces.
//!
//! A fork is a yield point, and the inside of a piece has none. rayon makes only a few pieces for each
//! thread, unless a half is told that it has migrated. So the first half is told so all the way down to
//! one item, and the time that each piece takes says how deep the next should lie.

use std::cell::Cell;
use std::time::Duration;

use millpond::{Instant, Platform, StdPlatform, layer};

const PIECE: Duration = Duration::from_micros(400);

/// Each piece has its own `fold` state, which may be what takes the time. So a piece is also this many
/// times as long as the quickest has been, or such a loop would be cut into single items.
const LEAST_GROWTH: u32 = 2;

/// No loop is cut deeper than this. Some producers, such as `repeat`, can split for ever.
const DEEPEST: u32 = 40;

thread_local! {
    static LOOP: Loop = const { Loop::new() };
}

/// What a thread knows of the loop that it is in.
struct Loop {
    /// How many forks lie above the running half.
    depth: Cell<u32>,
    /// The depth at which a piece would take the right time. It is 0 once the loop has proved quick.
    ideal: Cell<u32>,
    quickest: Cell<Duration>,
    /// When the next piece to end began: before the forks that led to it, which take next to no time.
    start: Cell<Option<Instant>>,
}

impl Loop {
    const fn new() -> Self {
        Self {
            depth: Cell::new(0),
            ideal: Cell::new(DEEPEST),
            quickest: Cell::new(Duration::MAX),
            start: Cell::new(None),
        }
    }

    fn swap(&self, other: &Self) {
        self.depth.swap(&other.depth);
        self.ideal.swap(&other.ideal);
        self.quickest.swap(&other.quickest);
        self.start.swap(&other.start);
    }

    /// Returns whether to tell the half to split.
    fn begin_half(&self, depth: u32) -> bool {
        let ideal = self.ideal.get();
        self.depth.set(depth);
        if ideal == 0 {
            return false;
        } else if self.start.get().is_none() {
            self.start.set(Some(StdPlatform.now()));
        }
        // rayon cuts a new loop this many levels deep, and a half that is told to split one more.
        let levels = layer::thread_count().map_or(1, |count| count.ilog2() + 1);
        let reach = depth + levels + 1;
        // Telling a half makes many pieces, so it is done only as often as keeps the cutting going.
        reach == ideal || (reach < ideal && depth.is_multiple_of(levels))
    }

    fn end_half(&self, depth: u32) {
        // A half that has forked finds this taken by its last piece.
        if let Some(start) = self.start.take() {
            let time = StdPlatform.now() - start;
            self.quickest.set(self.quickest.get().min(time));
            let wanted = PIECE.max(self.quickest.get().saturating_mul(LEAST_GROWTH));
            let doublings = time.div_duration_f32(wanted).log2().round() as i32;
            (self.ideal).set(depth.saturating_add_signed(doublings).min(DEEPEST));
        }
        self.depth.set(depth - 1);
        if depth == 1 {
            self.swap(&Self::new());
        }
    }
}

/// The place of one fork in its loop.
#[derive(Clone, Copy)]
pub(crate) struct Pieces {
    /// That of its halves, or 0 if they are left to rayon.
    depth: u32,
}

impl Pieces {
    #[inline]
    pub(crate) fn here() -> Self {
        let (depth, ideal) = LOOP.with(|known| (known.depth.get(), known.ideal.get()));
        // Nothing gives way in a pool from rayon's builder.
        let is_left = ideal == 0 || layer::is_in_fixed_pool();
        let depth = if is_left { 0 } else { depth + 1 };
        Self { depth }
    }

    /// Calls `run`, and tells it whether to split more than rayon would.
    #[inline]
    pub(crate) fn half<R>(self, run: impl FnOnce(bool) -> R) -> R {
        struct End(u32);

        impl Drop for End {
            fn drop(&mut self) {
                LOOP.with(|known| known.end_half(self.0));
            }
        }

        let end = (self.depth > 0).then(|| End(self.depth));
        run(end.is_some() && LOOP.with(|known| known.begin_half(self.depth)))
    }
}

/// Sets this thread's own loop aside until the result is dropped, for a half that it has taken from
/// another's.
pub(crate) fn apart() -> impl Sized {
    struct Restore(Loop);

    impl Drop for Restore {
        fn drop(&mut self) {
            LOOP.with(|known| known.swap(&self.0));
        }
    }

    let outer = Loop::new();
    LOOP.with(|known| known.swap(&outer));
    Restore(outer)
}
