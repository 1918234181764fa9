//! Which steps each step waits for.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use crate::place::Place;
use crate::{Step, graph, quoted};

/// For each step, the positions of those that it waits for.
///
/// A stated order stands. Where there is none, a step waits for the one that writes its input, unless
/// it may be meant to read what that one replaces.
pub(crate) fn needs_of(steps: &[Step], files: &[Files]) -> Result<Vec<Vec<usize>>> {
    let stated = stated(steps)?;
    let writers = writers(steps, files)?;
    let (mut needs, mut doubtful) = (stated.clone(), Vec::new());
    for (reader, Files { from, .. }) in files.iter().enumerate() {
        let Some(&writer) = writers.get(from) else {
            continue;
        };
        if graph::leads(&stated, reader, writer) || graph::leads(&stated, writer, reader) {
            continue;
        }
        match from.exists() && reader < writer {
            true => doubtful.push((reader, writer)),
            false => needs[reader].push(writer),
        }
    }
    refuse_cycle(steps, &needs, &stated)?;
    // An inferred order settles a doubt only if it saves the old file.
    let is_open = |&(reader, writer): &_| !graph::leads(&needs, writer, reader);
    if let Some((reader, writer)) = doubtful.into_iter().find(is_open) {
        let file = quoted(steps[reader].from.display());
        let [reader, writer] = [reader, writer].map(|step| quoted(&steps[step].name));
        bail!(
            "step {reader} reads {file}, which the later step {writer} replaces, so their order is \
             ambiguous: to read the old file, give {writer} `needs = [{reader}]`; to read the new \
             one, give {reader} `needs = [{writer}]`"
        );
    }
    Ok(needs)
}

/// What a step reads and writes.
pub(crate) struct Files {
    pub(crate) from: Place,
    pub(crate) to: Place,
}

fn stated(steps: &[Step]) -> Result<Vec<Vec<usize>>> {
    let mut named = HashMap::new();
    for (index, Step { name, .. }) in steps.iter().enumerate() {
        let is_new = named.insert(name, index).is_none();
        ensure!(is_new, "two steps are named {}", quoted(name));
    }
    let find = |step: &Step, need| {
        named.get(need).copied().with_context(|| {
            let [name, need] = [&step.name, need].map(quoted);
            format!("step {name} needs {need}, which is no step")
        })
    };
    let needs = steps.iter().map(|step| {
        let needs = step.needs.iter().map(|need| find(step, need));
        needs.collect()
    });
    needs.collect()
}

fn writers<'a>(steps: &[Step], files: &'a [Files]) -> Result<HashMap<&'a Place, usize>> {
    let by_path: HashMap<_, _> = steps.iter().map(|step| (&*step.to, &step.name)).collect();
    let mut writers = HashMap::new();
    for (index, (Step { name, to, .. }, files)) in steps.iter().zip(files).enumerate() {
        if let Some(other) = writers.insert(&files.to, index) {
            let [other, name] = [&steps[other].name, name].map(quoted);
            let to = quoted(to.display());
            bail!("steps {other} and {name} both write {to}");
        }
        if let Some(other) = to.ancestors().skip(1).find_map(|it| by_path.get(it)) {
            let [other, name] = [other, name].map(quoted);
            bail!("step {other} writes a file where step {name} needs a folder");
        }
    }
    Ok(writers)
}

fn refuse_cycle(steps: &[Step], needs: &[Vec<usize>], stated: &[Vec<usize>]) -> Result<()> {
    const MOST_SHOWN: usize = 20;
    let Some(cycle) = graph::find_cycle(needs) else {
        return Ok(());
    };
    let mut told = quoted(&steps[cycle[0]].name);
    let next = cycle.iter().cycle().skip(1);
    for (&step, need) in cycle.iter().zip(next).take(MOST_SHOWN) {
        told += match stated[step].contains(need) {
            true => " needs ",
            false => " reads the output of ",
        };
        told += &quoted(&steps[*need].name);
    }
    let more = if cycle.len() > MOST_SHOWN { " …" } else { "" };
    bail!("steps wait for each other: {told}{more}")
}
