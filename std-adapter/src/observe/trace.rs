//! A timeline, in the JSON of Chrome's Trace Event format.
//!
//! | Event | Phase | Because |
//! |---|---|---|
//! | a run | `X`, on its thread's track, and one more for each time that it gave way | runs on one thread nest, as the format requires |
//! | a wait | `b` and `e`, paired by an id | waits overlap in any way |
//! | the end of a task that never ran | `i` | it takes no time on any worker |

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use serde::Serialize;

use super::monitor::Monitor;
use super::timeline::{Entry, Runner, Snapshot, Timeline};
use crate::Instant;

/// The track of waits, and of tasks that never ran. A worker's is its id, and callers' follow those.
const QUEUE_TRACK: u64 = 0;

#[derive(Clone, Copy, Serialize)]
struct Event<'a> {
    name: &'a str,
    pid: u32,
    tid: u64,
    /// In microseconds, as is `dur`.
    ts: f64,
    #[serde(flatten)]
    phase: Phase<'a>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "ph")]
enum Phase<'a> {
    #[serde(rename = "M")]
    Metadata { args: Name<'a> },
    #[serde(rename = "X")]
    Complete {
        cat: &'a str,
        dur: f64,
        args: Details<'a>,
    },
    #[serde(rename = "b")]
    AsyncBegin {
        cat: &'a str,
        id: usize,
        args: Details<'a>,
    },
    #[serde(rename = "e")]
    AsyncEnd { cat: &'a str, id: usize },
    #[serde(rename = "i")]
    Instant {
        cat: &'a str,
        s: &'a str,
        args: Details<'a>,
    },
}

#[derive(Clone, Copy, Serialize)]
struct Name<'a> {
    name: &'a str,
}

#[derive(Clone, Copy, Serialize)]
struct Details<'a> {
    /// Its place in the timeline, which ties a wait to its run.
    task: usize,
    outcome: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_us: Option<f64>,
}

/// Writes the timeline of a pool whose threads are called `name`. With none, the trace has no task.
pub(crate) fn write_timeline(
    monitor: Option<&Monitor>,
    name: &str,
    out: impl Write,
) -> io::Result<()> {
    let timeline = monitor.and_then(Monitor::timeline);
    let snapshot = timeline.map_or_else(Snapshot::default, Timeline::snapshot);
    let mut trace = Trace {
        out: BufWriter::new(out),
        separator: "",
        origin: snapshot
            .entries()
            .map(beginning)
            .min()
            .unwrap_or(Instant::ZERO),
        tracks: HashMap::new(),
    };
    (trace.out).write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    if snapshot.entries().next().is_some() {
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
        let runners = || {
            snapshot
                .entries()
                .filter_map(|it| Some(it.run.as_ref()?.runner))
        };
        let workers = runners().filter_map(|runner| match runner {
            Runner::Worker(id) => Some(u64::from(id.get())),
            Runner::Caller(_) => None,
        });
        let (last_worker, mut callers) = (workers.max().unwrap_or(QUEUE_TRACK), 0);
        for runner in runners() {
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

    fn task(&mut self, id: usize, entry: &Entry) -> io::Result<()> {
        let (name, left_queue) = (entry.label.unwrap_or("task"), end_of_wait(entry));
        let args = Details {
            task: id,
            outcome: entry.outcome.name(),
            group: entry.group.as_deref(),
            priority: entry.priority.map(|priority| priority.name()),
            waited_us: entry.queued.map(|queued| micros(queued, left_queue)),
        };
        let track = entry
            .run
            .as_ref()
            .map_or(QUEUE_TRACK, |run| self.tracks[&run.runner]);
        if let Some(queued) = entry.queued {
            let (name, cat) = (format!("{name} (waiting)"), "wait");
            self.event(&name, track, queued, Phase::AsyncBegin { cat, id, args })?;
            self.event(&name, track, left_queue, Phase::AsyncEnd { cat, id })?;
        }
        let Some(run) = &entry.run else {
            let (cat, s) = ("never_ran", "t");
            return self.event(name, track, left_queue, Phase::Instant { cat, s, args });
        };
        let mut from = run.started;
        for &(to, resumed) in run.gaps.iter().chain(&[(entry.ended, entry.ended)]) {
            let (cat, dur) = ("run", micros(from, to));
            self.event(name, track, from, Phase::Complete { cat, dur, args })?;
            from = resumed;
        }
        Ok(())
    }

    fn metadata(&mut self, key: &str, track: u64, name: &str) -> io::Result<()> {
        let args = Name { name };
        self.event(key, track, self.origin, Phase::Metadata { args })
    }

    fn event(&mut self, name: &str, tid: u64, at: Instant, phase: Phase<'_>) -> io::Result<()> {
        let event = Event {
            name,
            pid: 1,
            tid,
            ts: micros(self.origin, at),
            phase,
        };
        writeln!(self.out, "{}", self.separator)?;
        self.separator = ",";
        Ok(serde_json::to_writer(&mut self.out, &event)?)
    }
}
