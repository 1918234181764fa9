//! Follows a path, through any re-exports, to the module that defines what it names.

use crate::scan::{Modules, Segments};

/// Globs may import one another, and `use a;` names itself.
const MAX_HOPS: u32 = 8;

enum Target {
    Module(Segments),
    /// An item of this module.
    Item(Segments),
    /// Something from another crate.
    Foreign,
}

/// What `from` imports: the module that defines each thing, and the path it goes by.
pub fn imports(modules: &Modules, from: &Segments) -> Vec<(Segments, String)> {
    let module = &modules[from];
    let definer = |path: &Segments| match resolve(modules, from, path, false, 0)? {
        Target::Item(definer) => Some((definer, path.join("::"))),
        _ => None,
    };
    let mut found = Vec::from_iter(module.mentions.iter().filter_map(definer));

    // To offer a child's item is not to depend on it.
    let reexported = module.reexports.iter().filter_map(definer);
    found.extend(reexported.filter(|(definer, _)| !definer.starts_with(from)));

    // A glob may bring in a trait whose name is never written.
    for glob in &module.globs {
        if let Some(Target::Module(source) | Target::Item(source)) =
            resolve(modules, from, glob, true, 0)
            && !source.starts_with(from)
        {
            found.push((source, glob.join("::") + "::*"));
        }
    }

    // `macro_rules!` needs no import.
    for name in module
        .macro_calls
        .iter()
        .filter(|name| !module.macros.contains(name))
    {
        found.extend(macro_definer(modules, name).map(|definer| (definer, format!("{name}!"))));
    }
    found
}

/// A module and a function may share a name, so `as_prefix` says that more segments follow.
fn resolve(
    modules: &Modules,
    from: &Segments,
    path: &[String],
    as_prefix: bool,
    hops: u32,
) -> Option<Target> {
    let mut here = from.clone();
    for (index, name) in path.iter().enumerate() {
        match name.as_str() {
            "crate" => here.clear(),
            "super" => _ = here.pop(),
            "self" => {}
            _ => {
                let as_prefix = as_prefix || index + 1 < path.len();
                match look_up(modules, &here, name, as_prefix, hops) {
                    Some(Target::Module(inner)) => here = inner,
                    None if index > 0 => return Some(Target::Item(by_macro(modules, here, name))),
                    other => return other,
                }
            }
        }
    }
    Some(Target::Module(here))
}

fn look_up(
    modules: &Modules,
    here: &Segments,
    name: &String,
    as_prefix: bool,
    hops: u32,
) -> Option<Target> {
    let module = modules.get(here).filter(|_| hops < MAX_HOPS)?;
    let child = [here.clone(), vec![name.clone()]].concat();
    let child = modules
        .contains_key(&child)
        .then_some(Target::Module(child));
    if as_prefix && child.is_some() {
        return child;
    }
    if module.items.contains(name) || module.macros.contains(name) {
        return Some(Target::Item(here.clone()));
    }
    if let Some((_, path)) = module.aliases.iter().find(|(alias, _)| alias == name) {
        return resolve(modules, here, path, as_prefix, hops + 1).or(Some(Target::Foreign));
    }
    let through_glob = |glob: &Segments| match resolve(modules, here, glob, true, hops + 1)? {
        Target::Module(source) => look_up(modules, &source, name, as_prefix, hops + 1),
        _ => None,
    };
    child.or_else(|| module.globs.iter().find_map(through_glob))
}

/// Who defines a name that `module` has and no item gives it: a macro made it, or it is a macro
/// that `#[macro_export]` put at the root.
fn by_macro(modules: &Modules, module: Segments, name: &String) -> Segments {
    macro_definer(modules, name).unwrap_or(module)
}

fn macro_definer(modules: &Modules, name: &String) -> Option<Segments> {
    let found = modules
        .iter()
        .find(|(_, module)| module.macros.contains(name));
    found.map(|(path, _)| path.clone())
}
