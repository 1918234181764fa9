//! A run's schedule, a line for each thing that the user's code did.

use std::collections::{BTreeMap, BTreeSet};

use super::words;
use crate::platform::simulation::{ActorId, Effect, Entry, Event, Role, Site, Value, World};

/// A long history keeps this many lines at its end, as many round its preemptions, stalls and
/// panics, and the last line of as many actors.
const KEPT_LINES: usize = 30;
/// How many lines are kept before and after each preemption, stall or panic.
const CONTEXT: usize = 2;

struct Line<'a> {
    entry: &'a Entry,
    /// `None` if the line is about the clock.
    actor: Option<ActorId>,
    site: Option<Site>,
    /// Whether it is the first of its actor.
    is_first: bool,
}

/// A table, and where the objects in it were made. Each line begins with a line break.
pub(in crate::mock) fn history(world: &World) -> String {
    let lines = lines(world);
    let kept = worth_showing(&lines);
    let rows = Vec::from_iter(kept.iter().map(|&index| lines[index].columns(world)));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let [who_width, site_width] = [0, 1].map(|column| width(column).unwrap_or(0));

    let (mut table, mut next, mut objects) = (String::new(), 0, Vec::new());
    for (&index, [who, site, text]) in kept.iter().zip(&rows) {
        if index > next {
            table += &format!("\n  ({} left out)", words::count(index - next, "step"));
        }
        next = index + 1;
        table += &format!("\n  {who:who_width$}  {site:site_width$}  {text}");
        if let Event::Did(op) | Event::Blocked(op) | Event::Preempted(op) = lines[index].entry.event
        {
            objects.extend(op.object.filter(|object| !objects.contains(object)));
        }
    }
    for object in objects {
        if let Some(site) = words::line(world.objects[object].made_at) {
            table += &format!("\n  {} was made at {site}", words::object(world, object));
        }
    }
    table
}

fn lines(world: &World) -> Vec<Line<'_>> {
    // No line of the user's posted such a task.
    let is_internal = |id| world.actors[id].role == Role::Task && world.actors[id].origin.is_none();
    let (mut lines, mut last_events) = (Vec::<Line>::new(), BTreeMap::new());
    for entry in &world.history {
        let before = last_events.get(&entry.actor);
        let is_cut_short = matches!(before, Some(Event::SuspendedIn(_) | Event::Panicked(_)));
        let site = match entry.event {
            // These would repeat what the lines beside them say.
            Event::Did(op) if matches!(op.effect, Effect::Call | Effect::Sleep(_)) => continue,
            Event::Did(op) if op.effect == Effect::Finish && is_cut_short => continue,
            Event::Did(op) if op.point.site.is_none() && is_internal(entry.actor) => continue,
            Event::Started(child) if is_internal(child) => continue,
            Event::Did(op) | Event::Blocked(op) => op.point.site,
            Event::Preempted(op) | Event::TimedOut(op) => op.point.site,
            Event::BlockedIn(call) | Event::SuspendedIn(call) => call.point.site,
            Event::Started(child) => world.actors[child].origin,
            Event::Panicked(_) | Event::Stall(_) | Event::ClockJump(_) => None,
        };
        let is_clock = matches!(entry.event, Event::Stall(_) | Event::ClockJump(_));
        let line = Line {
            entry,
            actor: (!is_clock).then_some(entry.actor),
            site,
            is_first: before.is_none(),
        };
        last_events.extend(line.actor.map(|actor| (actor, entry.event)));
        lines.pop_if(|last| line.replaces(last));
        lines.push(line);
    }
    lines
}

fn worth_showing(lines: &[Line<'_>]) -> BTreeSet<usize> {
    let all = 0..lines.len();
    if lines.len() <= 2 * KEPT_LINES {
        return all.collect();
    }
    let context = |index: usize| match lines[index].entry.event {
        Event::Preempted(_) | Event::Stall(_) | Event::Panicked(_) => {
            index.saturating_sub(CONTEXT)..lines.len().min(index + CONTEXT + 1)
        }
        _ => 0..0,
    };
    let notable = all.clone().flat_map(context).take(KEPT_LINES);
    // An actor that is stuck has done nothing since its last line, however long the others went on.
    let last_of_each = BTreeMap::from_iter(all.clone().map(|index| (lines[index].actor, index)));
    let last_of_each = last_of_each.into_values().take(KEPT_LINES);
    let end = all.rev().take(KEPT_LINES);
    notable.chain(last_of_each).chain(end).collect()
}

impl Line<'_> {
    /// A call that blocks gets one line, however many steps and sleeps it takes.
    fn replaces(&self, earlier: &Self) -> bool {
        let is_same_call = match (earlier.entry.event, self.entry.event) {
            (Event::BlockedIn(a), Event::BlockedIn(b)) => b.repeats(&a),
            (Event::Did(a), Event::Blocked(b)) => {
                a.effect == Effect::Write && a.point.name == b.point.name && a.object == b.object
            }
            _ => false,
        };
        is_same_call && earlier.actor == self.actor && earlier.site == self.site
    }

    /// Who, where and what.
    fn columns(&self, world: &World) -> [String; 3] {
        let who = self.actor.map(|id| words::actor(world, id));
        let site = match self.entry.event {
            Event::Panicked(index) => (world.panics[index].location.as_deref())
                .and_then(|location| Some(location.rsplit_once(':')?.0.to_owned())),
            _ => self.site.and_then(words::line),
        };
        let what = match self.entry.value {
            None => self.what(world),
            Some(Value::Flag(value)) => format!("{}, now {value}", self.what(world)),
            Some(Value::Number(value)) => format!("{}, now {value}", self.what(world)),
        };
        [who.unwrap_or_default(), site.unwrap_or_default(), what]
    }

    fn what(&self, world: &World) -> String {
        let operation = |op| words::operation(world, op);
        match self.entry.event {
            Event::Did(op) => match (op.effect, op.point.name) {
                (Effect::Begin, _) if self.is_first => "begins".to_owned(),
                (Effect::Begin, _) => "runs again".to_owned(),
                (Effect::Finish, _) => "returns".to_owned(),
                (Effect::Yield, "give_way") => "gives way to more urgent work".to_owned(),
                (Effect::Await(_), _) => format!("is woken in {}", operation(op)),
                _ => operation(op),
            },
            Event::Blocked(op) => format!("waits in {}", operation(op)),
            Event::BlockedIn(call) => format!("waits in {}", words::call(world, call)),
            Event::SuspendedIn(call) => format!("is suspended in {}", words::call(world, call)),
            Event::Preempted(op) => format!("is PREEMPTED before {}", operation(op)),
            Event::TimedOut(op) => format!("times out in {}", operation(op)),
            Event::Started(child) => format!("starts {}", words::actor(world, child)),
            Event::Panicked(_) => "panics".to_owned(),
            Event::Stall(time) => format!("a STALL: {time:?} passes while threads could run"),
            Event::ClockJump(time) => format!("nothing can run until {time:?} from the start"),
        }
    }
}
