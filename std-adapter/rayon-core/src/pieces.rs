//! Having rayon cut a slow loop into short pieces.
//!
//! A fork is a yield point, and the inside of a piece has none. rayon makes only a few pieces for each
//! thread, unless a half is told that it has migrated. So the first half is told so all the way down to
//! one item, and the time that each piece takes says how deep the next should lie.

use std::cell::Cell;
use std::time::Duration;

use millpond::{Platform, StdPlatform, layer};

const PIECE: Duration = Duration::from_micros(400);

/// Each piece has its own `fold` state, which may be what takes the time. So a piece is also this many
/// times as long as the quickest has been, or such a loop would be cut into single items.
const LEAST_GROWTH: u32 = 2;

/// No loop is cut deeper than this. Some producers, such as `repeat`, can split for ever.
const DEEPEST: u32 = 40;

/// What a thread knows of the loop that it is in.
#[derive(Clone, Copy)]
struct Loop {
    /// How many forks lie above the running half.
    depth: u32,
    /// The depth at which a piece would take the right time.
    ideal: u32,
    quickest: Duration,
    /// Whether the last half that began has not forked.
    is_piece: bool,
}

impl Loop {
    const NONE: Self = Self {
        depth: 0,
        ideal: u32::MAX,
        quickest: Duration::MAX,
        is_piece: false,
    };

    fn note_piece(&mut self, time: Duration) {
        self.quickest = self.quickest.min(time);
        let wanted = PIECE.max(self.quickest.saturating_mul(LEAST_GROWTH));
        let doublings = (time.as_secs_f32() / wanted.as_secs_f32()).log2().round();
        self.ideal = self.depth.saturating_add_signed(doublings as i32);
    }
}

thread_local! {
    static LOOP: Cell<Loop> = const { Cell::new(Loop::NONE) };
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
        // Nothing gives way in a pool from rayon's builder.
        let depth = match layer::is_in_fixed_pool() {
            true => 0,
            false => LOOP.get().depth + 1,
        };
        Self { depth }
    }

    /// Calls `run`, and tells it whether to split more than rayon would.
    #[inline]
    pub(crate) fn half<R>(self, run: impl FnOnce(bool) -> R) -> R {
        let half = (self.depth > 0).then(|| Half::begin(self.depth));
        run(half.as_ref().is_some_and(|it| it.splits))
    }
}

struct Half {
    depth: u32,
    splits: bool,
    /// `None` if the loop has proved quick.
    start: Option<millpond::Instant>,
}

impl Half {
    fn begin(depth: u32) -> Self {
        // This many more levels follow a half that is told to split, whatever those are told.
        let following = layer::thread_count().map_or(0, |it| it.ilog2() + 2);
        let (known, is_piece) = (LOOP.get(), true);
        LOOP.set(Loop {
            depth,
            is_piece,
            ..known
        });
        Self {
            depth,
            splits: depth + following <= known.ideal.min(DEEPEST),
            start: (known.ideal > 0).then(|| StdPlatform.now()),
        }
    }
}

impl Drop for Half {
    fn drop(&mut self) {
        let mut known = LOOP.get();
        if let Some(start) = self.start.filter(|_| known.is_piece) {
            known.note_piece(StdPlatform.now() - start);
        }
        (known.depth, known.is_piece) = (self.depth - 1, false);
        LOOP.set(if known.depth == 0 { Loop::NONE } else { known });
    }
}

/// Calls `run`, a half that this thread has taken from another's loop.
pub(crate) fn apart<R>(run: impl FnOnce() -> R) -> R {
    struct Restore(Loop);

    impl Drop for Restore {
        fn drop(&mut self) {
            LOOP.set(self.0);
        }
    }

    let _outer = Restore(LOOP.replace(Loop::NONE));
    run()
}
