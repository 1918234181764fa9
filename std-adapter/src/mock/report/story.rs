//! A run's schedule, a line for each thing that the user's code did.

use std::collections::BTreeSet;

use super::words;
use crate::platform::simulation::{ActorId, Effect, Scene, Site, Value, World};

/// A long story keeps this many lines at its end, and as many again round its turning points.
const LAST_LINES: usize = 30;
const LINES_ROUND_A_TURN: usize = 2;

struct Line {
    actor: Option<ActorId>,
    site: Option<Site>,
    scene: Scene,
    value: Option<Value>,
}

/// A table, and where the objects in it were made. Each line begins with a line break.
pub(in crate::mock) fn story(world: &World) -> String {
    let lines = lines(world);
    let kept = worth_showing(&lines);
    let cells = |&index: &usize| {
        let line: &Line = &lines[index];
        let who = line.actor.map(|id| words::actor(world, id));
        let site = match line.scene {
            Scene::Panicked(index) => (world.panics.all()[index].place.as_deref())
                .and_then(|place| Some(place.rsplit_once(':')?.0.to_owned())),
            _ => line.site.map(words::line),
        };
        [
            who.unwrap_or_default(),
            site.unwrap_or_default(),
            text(world, line),
        ]
    };
    let rows = Vec::from_iter(kept.iter().map(cells));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let [who_width, site_width] = [0, 1].map(|column| width(column).unwrap_or(0));

    let (mut table, mut next, mut objects) = (String::new(), 0, Vec::new());
    for (&index, [who, site, text]) in kept.iter().zip(&rows) {
        if index > next {
            table += &format!("\n  ({} left out)", words::count(index - next, "step"));
        }
        next = index + 1;
        table += &format!("\n  {who:who_width$}  {site:site_width$}  {text}");
        if let Scene::Did(it) | Scene::Blocked(it) | Scene::Preempted(it) = lines[index].scene {
            objects.extend(it.object.filter(|object| !objects.contains(object)));
        }
    }
    for object in objects {
        if let Some(site) = words::made_at(world, object) {
            table += &format!("\n  {} was made at {site}", words::object(world, object));
        }
    }
    table
}

fn lines(world: &World) -> Vec<Line> {
    let mut lines = Vec::<Line>::new();
    for &(actor, scene) in &world.story {
        let (actor, site) = match scene {
            Scene::Left(value) => {
                lines
                    .last_mut()
                    .into_iter()
                    .for_each(|it| it.value = Some(value));
                continue;
            }
            // These would repeat what the lines beside them say.
            Scene::Did(it) if matches!(it.effect, Effect::Call | Effect::Sleep(_)) => continue,
            Scene::Did(it) | Scene::Blocked(it) | Scene::Preempted(it) | Scene::TimedOut(it) => {
                (Some(actor), it.site)
            }
            Scene::BlockedIn(call) => (Some(actor), call.site),
            Scene::Started(child) => (Some(actor), world.cast[child].origin),
            Scene::Panicked(_) => (Some(actor), None),
            Scene::Stall(_) | Scene::ClockJump(_) => (None, None),
        };
        let line = Line {
            actor,
            site,
            scene,
            value: None,
        };
        lines.pop_if(|last| is_said_by(last, &line));
        lines.push(line);
    }
    lines
}

/// A call that blocks is told once, however many steps and sleeps it takes.
fn is_said_by(earlier: &Line, later: &Line) -> bool {
    (earlier.actor, earlier.site) == (later.actor, later.site)
        && match (earlier.scene, later.scene) {
            (Scene::BlockedIn(a), Scene::BlockedIn(b)) => a.name == b.name && a.task == b.task,
            (Scene::Did(a), Scene::Blocked(b)) => {
                (a.effect, a.name, a.object) == (Effect::Write, b.name, b.object)
            }
            _ => false,
        }
}

fn worth_showing(lines: &[Line]) -> BTreeSet<usize> {
    let all = 0..lines.len();
    if lines.len() <= 2 * LAST_LINES {
        return all.collect();
    }
    let is_turn = |&index: &usize| {
        let scene = lines[index].scene;
        matches!(
            scene,
            Scene::Preempted(_) | Scene::Stall(_) | Scene::Panicked(_)
        )
    };
    let round = |turn: usize| {
        turn.saturating_sub(LINES_ROUND_A_TURN)..lines.len().min(turn + LINES_ROUND_A_TURN + 1)
    };
    let turns = all.clone().filter(is_turn).flat_map(round).take(LAST_LINES);
    turns.chain(all.rev().take(LAST_LINES)).collect()
}

fn text(world: &World, line: &Line) -> String {
    let operation = |it| words::operation(world, it);
    let text = match line.scene {
        Scene::Did(it) => match it.effect {
            Effect::Begin => "begins".to_owned(),
            Effect::Finish => "returns".to_owned(),
            Effect::Await(_) => format!("is woken in {}", operation(it)),
            _ => operation(it),
        },
        Scene::Blocked(it) => format!("waits in {}", operation(it)),
        Scene::BlockedIn(call) => format!("waits in {}", words::call(world, call)),
        Scene::Preempted(it) => format!("is PREEMPTED before {}", operation(it)),
        Scene::TimedOut(it) => format!("times out in {}", operation(it)),
        Scene::Started(child) => format!("starts {}", words::actor(world, child)),
        Scene::Panicked(_) => "panics".to_owned(),
        Scene::Stall(time) => format!("a STALL: {time:?} passes while threads could run"),
        Scene::ClockJump(elapsed) => format!("nothing can run until {elapsed:?} from the start"),
        Scene::Left(_) => String::new(),
    };
    match line.value {
        None => text,
        Some(Value::Flag(value)) => format!("{text}, now {value}"),
        Some(Value::Signed(value)) => format!("{text}, now {value}"),
        Some(Value::Unsigned(value)) => format!("{text}, now {value}"),
    }
}
