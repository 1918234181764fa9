//! A timeline, in the JSON of Chrome's Trace Event format.
//!
//! | Event | Phase | Because |
//! |---|---|---|
//! | a run | `X`, on its thread's track, and one more for each time that it gave way | runs on one thread nest, as the format requires |
//! | a wait | `b` and `e`, paired by an id | waits overlap in any way |
//! | the end of a task that never ran | `i` | it takes no time on any worker |

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use serde_json::json;

use super::monitor::Monitor;
use super::timeline::{Entry, Runner, Snapshot, Timeline};
use crate::Instant;

/// The track of waits, and of tasks that never ran. A worker's is its id, and callers' follow those.
const QUEUE_TRACK: u64 = 0;

/// Writes the timeline of a pool whose threads are called `name`. With none, the trace has no task.
pub(crate) fn write_timeline(
    monitor: Option<&Monitor>,
    name: &str,
    out: impl Write,
) -> io::Result<()> {
    let timeline = monitor.and_then(Monitor::timeline);
    let snapshot = timeline.map_or_else(Snapshot::default, Timeline::snapshot);
    let origin = snapshot.entries().map(beginning).min();
    let mut trace = Trace {
        out: BufWriter::new(out),
        separator: "",
        origin: origin.unwrap_or(Instant::ZERO),
        tracks: HashMap::new(),
    };
    (trace.out).write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    if origin.is_some() {
        trace.name_tracks(name, &snapshot)?;
    }
    for (index, entry) in snapshot.entries().enumerate() {
        trace.task(index + 1, entry)?;
    }
    trace.out.write_all(b"\n]}\n")?;
    trace.out.flush()
}

fn beginning(entry: &Entry) -> Instant {
    entry.queued.unwrap_or_else(|| end_of_wait(entry))
}

fn end_of_wait(entry: &Entry) -> Instant {
    entry.run.as_ref().map_or(entry.ended, |run| run.started)
}

fn micros(from: Instant, to: Instant) -> f64 {
    (to - from).as_nanos() as f64 / 1e3
}

struct Trace<W: Write> {
    out: BufWriter<W>,
    separator: &'static str,
    /// Times count from here, so that an `f64` keeps their nanoseconds.
    origin: Instant,
    tracks: HashMap<Runner, u64>,
}

impl<W: Write> Trace<W> {
    fn name_tracks(&mut self, pool: &str, snapshot: &Snapshot) -> io::Result<()> {
        self.metadata("process_name", QUEUE_TRACK, pool)?;
        self.metadata("thread_name", QUEUE_TRACK, "never ran")?;
        let runs = || snapshot.entries().filter_map(|entry| entry.run.as_ref());
        let workers = runs().filter_map(|run| match run.runner {
            Runner::Worker(id) => Some(u64::from(id.get())),
            Runner::Caller(_) => None,
        });
        let (last_worker, mut callers) = (workers.max().unwrap_or(QUEUE_TRACK), 0);
        for runner in runs().map(|run| run.runner) {
            let (track, name) = match runner {
                _ if self.tracks.contains_key(&runner) => continue,
                Runner::Worker(id) => (id.get().into(), format!("worker {id}")),
                Runner::Caller(_) => {
                    callers += 1;
                    (last_worker + callers, format!("caller {callers}"))
                }
            };
            self.tracks.insert(runner, track);
            self.metadata("thread_name", track, &name)?;
        }
        Ok(())
    }

    /// `id` is the task's position in the timeline, which ties its wait to its run.
    fn task(&mut self, id: usize, entry: &Entry) -> io::Result<()> {
        let (name, left_queue) = (entry.label.unwrap_or("task"), end_of_wait(entry));
        let mut args = json!({ "task": id, "outcome": entry.outcome.name() });
        if let Some(group) = entry.group.as_deref() {
            args["group"] = group.into();
        }
        if let Some(priority) = entry.priority {
            args["priority"] = priority.name().into();
        }
        let run = entry.run.as_ref();
        let track = run.map_or(QUEUE_TRACK, |run| self.tracks[&run.runner]);
        if let Some(queued) = entry.queued {
            args["waited_us"] = micros(queued, left_queue).into();
            let name = format!("{name} (waiting)");
            let begin = format!(r#""ph":"b","cat":"wait","id":{id},"args":{args}"#);
            self.event(&name, track, queued, &begin)?;
            let end = format!(r#""ph":"e","cat":"wait","id":{id}"#);
            self.event(&name, track, left_queue, &end)?;
        }
        let Some(run) = run else {
            let mark = format!(r#""ph":"i","cat":"never_ran","s":"t","args":{args}"#);
            return self.event(name, track, left_queue, &mark);
        };
        let mut from = run.started;
        for &(to, resumed) in run.gaps.iter().chain(&[(entry.ended, entry.ended)]) {
            let dur = micros(from, to);
            let slice = format!(r#""ph":"X","cat":"run","dur":{dur:?},"args":{args}"#);
            self.event(name, track, from, &slice)?;
            from = resumed;
        }
        Ok(())
    }

    fn metadata(&mut self, key: &str, track: u64, name: &str) -> io::Result<()> {
        let fields = format!(r#""ph":"M","args":{}"#, json!({ "name": name }));
        self.event(key, track, self.origin, &fields)
    }

    /// Writes the fields that every event has, and then `rest`. Times are in microseconds.
    fn event(&mut self, name: &str, track: u64, at: Instant, rest: &str) -> io::Result<()> {
        let (name, ts) = (json!(name), micros(self.origin, at));
        writeln!(self.out, "{}", std::mem::replace(&mut self.separator, ","))?;
        write!(
            self.out,
            r#"{{"name":{name},"pid":1,"tid":{track},"ts":{ts:?},{rest}}}"#
        )
    }
}
