//! The user's locks, atomics and channels, numbered in the order that a run meets them.

use std::ops::Index;
use std::panic::Location;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ObjectId(u32);

#[derive(Clone, Copy)]
pub(crate) struct Object {
    /// Unique in the process. It depends on other runs, so it must reach no choice or report.
    pub(crate) key: usize,
    pub(crate) kind: &'static str,
    pub(crate) made_at: &'static Location<'static>,
}

#[derive(Default)]
pub(crate) struct Objects {
    all: Vec<Entry>,
    ids: FxHashMap<usize, ObjectId>,
    /// How many there are of each kind.
    counts: Vec<(&'static str, u32)>,
    families: Vec<&'static Location<'static>>,
}

struct Entry {
    object: Object,
    number: u32,
    family: u32,
}

impl Objects {
    pub(crate) fn id_of(&mut self, object: Object) -> ObjectId {
        *self.ids.entry(object.key).or_insert_with(|| {
            let is_kind = |(kind, _): &(&str, u32)| *kind == object.kind;
            let kind = place_in(&mut self.counts, is_kind, (object.kind, 0));
            self.counts[kind].1 += 1;
            let site = object.made_at;
            self.all.push(Entry {
                object,
                number: self.counts[kind].1,
                family: place_in(&mut self.families, |&other| other == site, site) as u32,
            });
            ObjectId(self.all.len() as u32 - 1)
        })
    }

    /// Counts from 1, among the objects of its kind.
    pub(crate) fn number(&self, id: ObjectId) -> u32 {
        self.all[id.0 as usize].number
    }

    /// The same for all objects that were made at one place in the code.
    pub(super) fn family(&self, id: ObjectId) -> u32 {
        self.all[id.0 as usize].family
    }
}

impl Index<ObjectId> for Objects {
    type Output = Object;

    fn index(&self, id: ObjectId) -> &Object {
        &self.all[id.0 as usize].object
    }
}

fn place_in<T>(list: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool, new: T) -> usize {
    list.iter().position(is_wanted).unwrap_or_else(|| {
        list.push(new);
        list.len() - 1
    })
}
