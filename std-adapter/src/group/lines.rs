//! `N` first-come lines of groups. Joining one, and leaving it from anywhere, take constant time.

use std::iter;
use std::num::NonZeroU32;
use std::sync::Arc;

use slab::Slab;

use super::Node;

/// Finds a group in its line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(NonZeroU32);

impl Ticket {
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

struct Link {
    node: Arc<Node>,
    previous: Option<Ticket>,
    next: Option<Ticket>,
}

pub(super) struct Lines<const N: usize> {
    links: Slab<Link>,
    first: [Option<Ticket>; N],
    last: [Option<Ticket>; N],
}

impl<const N: usize> Default for Lines<N> {
    fn default() -> Self {
        Self {
            links: Slab::new(),
            first: [None; N],
            last: [None; N],
        }
    }
}

impl<const N: usize> Lines<N> {
    pub(super) fn len(&self) -> usize {
        self.links.len()
    }

    /// The last line that holds a group.
    pub(super) fn highest(&self) -> Option<usize> {
        self.first.iter().rposition(Option::is_some)
    }

    pub(super) fn iter(&self, line: usize) -> impl Iterator<Item = &Arc<Node>> {
        let link = |ticket: Option<Ticket>| Some(&self.links[ticket?.index()]);
        iter::successors(link(self.first[line]), move |earlier| link(earlier.next))
            .map(|link| &link.node)
    }

    pub(super) fn push(&mut self, line: usize, node: Arc<Node>) -> Ticket {
        let (previous, next) = (self.last[line], None);
        let index = self.links.insert(Link {
            node,
            previous,
            next,
        });
        let ticket = Ticket(NonZeroU32::MIN.saturating_add(index as u32));
        match previous {
            Some(previous) => self.links[previous.index()].next = Some(ticket),
            None => self.first[line] = Some(ticket),
        }
        self.last[line] = Some(ticket);
        ticket
    }

    pub(super) fn remove(&mut self, line: usize, ticket: Ticket) -> Arc<Node> {
        let link = self.links.remove(ticket.index());
        let (previous, next) = (link.previous, link.next);
        match previous {
            Some(previous) => self.links[previous.index()].next = next,
            None => self.first[line] = next,
        }
        match next {
            Some(next) => self.links[next.index()].previous = previous,
            None => self.last[line] = previous,
        }
        if self.links.is_empty() && self.links.capacity() > 64 {
            self.links = Slab::new();
        }
        link.node
    }
}
