//! A run's schedule, a line for each thing that the user's code did.

use std::collections::{BTreeMap, BTreeSet};

use super::words;
use crate::platform::simulation::{ActorId, Effect, Role, Scene, Site, Value, World};

/// A long story keeps this many lines at its end, as many round its turning points, and the last line
/// of as many actors.
const LAST_LINES: usize = 30;
const LINES_ROUND_A_TURN: usize = 2;

struct Line {
    actor: Option<ActorId>,
    site: Option<Site>,
    scene: Scene,
    value: Option<Value>,
    /// Whether it is the first of its actor.
    is_first: bool,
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
            _ => line.site.and_then(words::line),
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
    let (mut lines, mut last_scenes) = (Vec::<Line>::new(), BTreeMap::new());
    for &(actor, scene) in &world.story {
        let before = last_scenes.get(&actor).copied();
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
            Scene::Did(it) if it.effect == Effect::Finish && before.is_some_and(is_no_return) => {
                continue;
            }
            Scene::Did(it) if it.site.is_none() && is_the_pools_own(world, actor) => continue,
            Scene::Started(child) if is_the_pools_own(world, child) => continue,
            Scene::Did(it) | Scene::Blocked(it) | Scene::Preempted(it) | Scene::TimedOut(it) => {
                (Some(actor), it.site)
            }
            Scene::BlockedIn(call) | Scene::SuspendedIn(call) => (Some(actor), call.site),
            Scene::Started(child) => (Some(actor), world.cast[child].origin),
            Scene::Panicked(_) => (Some(actor), None),
            Scene::Stall(_) | Scene::ClockJump(_) => (None, None),
        };
        let line = Line {
            actor,
            site,
            scene,
            value: None,
            is_first: before.is_none(),
        };
        last_scenes.extend(actor.map(|actor| (actor, scene)));
        lines.pop_if(|last| is_said_by(last, &line));
        lines.push(line);
    }
    lines
}

fn is_no_return(scene: Scene) -> bool {
    matches!(scene, Scene::SuspendedIn(_) | Scene::Panicked(_))
}

/// No line of the user's posted it.
fn is_the_pools_own(world: &World, id: ActorId) -> bool {
    world.cast[id].role == Role::Task && world.cast[id].origin.is_none()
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
    // Whoever is stuck has said nothing since, however long the others went on.
    let last_words = BTreeMap::from_iter(all.clone().map(|index| (lines[index].actor, index)));
    let last_words = last_words.into_values().take(LAST_LINES);
    let end = all.rev().take(LAST_LINES);
    turns.chain(last_words).chain(end).collect()
}

fn text(world: &World, line: &Line) -> String {
    let operation = |it| words::operation(world, it);
    let text = match line.scene {
        Scene::Did(it) => match it.effect {
            Effect::Begin if line.is_first => "begins".to_owned(),
            Effect::Begin => "runs again".to_owned(),
            Effect::Finish => "returns".to_owned(),
            Effect::Yield if it.name == "give_way" => "gives way to more urgent work".to_owned(),
            Effect::Await(_) => format!("is woken in {}", operation(it)),
            _ => operation(it),
        },
        Scene::Blocked(it) => format!("waits in {}", operation(it)),
        Scene::BlockedIn(call) => format!("waits in {}", words::call(world, call)),
        Scene::SuspendedIn(call) => format!("is suspended in {}", words::call(world, call)),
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
