//! Where tasks wait, and the order in which they leave.

mod group;
mod lane;
mod queue;
mod queues;
mod seam;
mod standalone;
mod ticket;

pub use self::group::{Entrance, Group, Groups, Help, Origin};
pub use self::lane::{AtomicLanes, Lane, Lanes};
pub use self::queue::{Item, Pushed, Queue, Queued};
pub(crate) use self::queues::{Admitted, Route};
pub use self::queues::{Generation, Queues, Reach};
pub use self::seam::{Backlog, Condemn, Next};
pub use self::standalone::{Standalone, Tagged, TaskInfo};
pub use self::ticket::{QueueId, Ticket};
