//! Recursion, scopes and pipelines, beside the libraries that are made for each.

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use pariter::IteratorExt;

use crate::contenders::{Contender, Millpond, Pool, Rayon};
use crate::load::Effort;
use crate::race::{Entrant, Workload};
use crate::standings::Row;

pub fn all(workers: usize) -> Vec<Workload> {
    vec![
        tree_sum("tree", workers, "a million", 20),
        tree_sum("tree-small", workers, "1,023", 10),
        quicksort(workers),
        scope("scope", workers, Caller::Worker),
        scope("scope-outside", workers, Caller::Outsider),
        ordered_map(workers),
    ]
}

fn row(title: impl Into<String>) -> [Row; 1] {
    [Row::new(title, "µs")]
}

#[derive(Clone, Copy)]
enum Caller {
    Worker,
    Outsider,
}

/// The mean time of `times` calls, in microseconds.
fn mean(times: usize, mut call: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..times).for_each(|_| call());
    start.elapsed().as_secs_f64() * 1e6 / times as f64
}

struct Node {
    value: u64,
    children: Option<Box<[Node; 2]>>,
}

impl Node {
    fn tree(levels: u32) -> Self {
        let children = (levels > 1).then(|| Box::new([(); 2].map(|()| Self::tree(levels - 1))));
        Self { value: 1, children }
    }

    /// A leaf forks too, so that there is a fork for each node.
    fn child(&self, index: usize) -> Option<&Self> {
        self.children.as_deref().map(|children| &children[index])
    }

    fn sum_in_millpond(&self) -> u64 {
        let half = |index| move || self.child(index).map_or(0, Self::sum_in_millpond);
        let (left, right) = millpond::join(half(0), half(1));
        self.value + left + right
    }

    fn sum_in_rayon(&self) -> u64 {
        let half = |index| move || self.child(index).map_or(0, Self::sum_in_rayon);
        let (left, right) = rayon::join(half(0), half(1));
        self.value + left + right
    }

    /// Chili runs its second closure first. Swapping them walks the tree in the others' order.
    fn sum_in_chili(&self, scope: &mut chili::Scope<'_>) -> u64 {
        let (right, left) = scope.join(
            |scope| self.child(1).map_or(0, |node| node.sum_in_chili(scope)),
            |scope| self.child(0).map_or(0, |node| node.sum_in_chili(scope)),
        );
        self.value + left + right
    }
}

fn tree_sum(name: &str, workers: usize, nodes: &str, levels: u32) -> Workload {
    let title = format!("forks: sum a tree of {nodes} nodes");
    Workload::new(name, row(title), move || {
        let (millpond, rayon) = (Millpond::start(workers).0, Rayon::start(workers).0);
        let chili = chili::ThreadPool::with_config(chili::Config {
            thread_count: NonZeroUsize::new(workers),
            ..chili::Config::default()
        });
        let tree = Arc::new(Node::tree(levels));
        let time = move |sum: &mut dyn FnMut(&Node) -> u64| {
            mean(1 << (20 - levels), || {
                assert_eq!(sum(black_box(&tree)), (1 << levels) - 1)
            })
        };
        let [ours, rayons, chilis] = [(); 3].map(|()| time.clone());
        vec![
            Entrant::repeating(Contender::Millpond, move || {
                millpond.install(|| ours(&mut Node::sum_in_millpond))
            }),
            Entrant::repeating(Contender::Rayon, move || {
                rayon.install(|| rayons(&mut Node::sum_in_rayon))
            }),
            Entrant::repeating(Contender::Chili, move || {
                let mut scope = chili.scope();
                chilis(&mut |tree| tree.sum_in_chili(&mut scope))
            }),
        ]
    })
}

/// Both pools' quicksorts share it, so that they differ only in how they fork.
#[inline(never)]
fn partition(numbers: &mut [u32]) -> Option<(&mut [u32], &mut [u32])> {
    if numbers.len() <= 1024 {
        numbers.sort_unstable();
        return None;
    }
    let (&mut pivot, rest) = numbers.split_last_mut()?;
    let mut lower = 0;
    for index in 0..rest.len() {
        let is_lower = rest[index] < pivot;
        rest.swap(index, lower);
        lower += usize::from(is_lower);
    }
    numbers.swap(lower, numbers.len() - 1);
    let (lower, higher) = numbers.split_at_mut(lower);
    Some((lower, &mut higher[1..]))
}

fn quicksort(workers: usize) -> Workload {
    fn ours(numbers: &mut [u32]) {
        if let Some((lower, higher)) = partition(numbers) {
            millpond::join(|| ours(lower), || ours(higher));
        }
    }

    fn theirs(numbers: &mut [u32]) {
        if let Some((lower, higher)) = partition(numbers) {
            rayon::join(|| theirs(lower), || theirs(higher));
        }
    }

    fn time(sort: fn(&mut [u32])) -> f64 {
        let mut random = fastrand::Rng::with_seed(1);
        let mut numbers = Vec::from_iter((0..1_000_000).map(|_| random.u32(..)));
        let time = mean(1, || sort(&mut numbers));
        assert!(numbers.is_sorted());
        time
    }

    Workload::new(
        "quicksort",
        row("forks: quicksort a million numbers"),
        move || {
            let (millpond, rayon) = (Millpond::start(workers).0, Rayon::start(workers).0);
            vec![
                Entrant::repeating(Contender::Millpond, move || millpond.install(|| time(ours))),
                Entrant::repeating(Contender::Rayon, move || rayon.install(|| time(theirs))),
            ]
        },
    )
}

fn scope(name: &str, workers: usize, caller: Caller) -> Workload {
    /// Times `fill`, which must spawn one `count` for each slot.
    fn time(fill: impl Fn(&[AtomicU64])) -> f64 {
        let slots = Vec::from_iter((0..10_000).map(|_| AtomicU64::new(0)));
        let time = mean(4, || fill(&slots));
        assert!(slots.iter().all(|slot| slot.load(Relaxed) == 4));
        time
    }

    fn count(slot: &AtomicU64) {
        slot.store(slot.load(Relaxed) + 1, Relaxed);
    }

    let from = match caller {
        Caller::Worker => "a worker",
        Caller::Outsider => "outside",
    };
    let title = format!("a scope of 10,000 tiny spawns, from {from}");
    Workload::new(name, row(title), move || {
        let (millpond, rayon) = (Millpond::start(workers).0, Rayon::start(workers).0);
        let ours = move || {
            let fill = |slots: &[AtomicU64]| {
                let ended = millpond.scope(|scope| {
                    for slot in slots {
                        scope.spawn(|| count(slot));
                    }
                });
                ended.unwrap();
            };
            match caller {
                Caller::Worker => millpond.install(|| time(fill)),
                Caller::Outsider => time(fill),
            }
        };
        let theirs = move || {
            let fill = |slots: &[AtomicU64]| {
                rayon.in_place_scope(|scope| {
                    for slot in slots {
                        scope.spawn(|_| count(slot));
                    }
                });
            };
            match caller {
                Caller::Worker => rayon.install(|| time(fill)),
                Caller::Outsider => time(fill),
            }
        };
        vec![
            Entrant::repeating(Contender::Millpond, ours),
            Entrant::repeating(Contender::Rayon, theirs),
        ]
    })
}

fn ordered_map(workers: usize) -> Workload {
    type Sink<'a> = &'a mut dyn FnMut(u64);
    const ITEMS: u64 = 100_000;
    Workload::new(
        "pipeline",
        row("an ordered map of 100,000 items of 1 µs"),
        move || {
            let (millpond, effort) = (Millpond::start(workers).0, Effort::micros(1));
            let map = move |item: u64| {
                effort.spend();
                item
            };
            let time = |run: &mut dyn FnMut(Sink<'_>)| {
                let mut expected = 0..ITEMS;
                let time = mean(1, || {
                    run(&mut |item| assert_eq!(Some(item), expected.next()))
                });
                assert!(expected.is_empty());
                time
            };
            let mut ours = move |sink: Sink<'_>| {
                let sink = |item| {
                    sink(item);
                    Ok::<(), ()>(())
                };
                millpond.pipeline(0..ITEMS).run(map, sink).unwrap();
            };
            // With its default buffer, and with one as large as our window.
            let theirs = move |buffer: usize| {
                Entrant::repeating(Contender::Pariter, move || {
                    time(&mut |sink| {
                        (0..ITEMS)
                            .parallel_map_custom(
                                |options| options.threads(workers).buffer_size(buffer * workers),
                                map,
                            )
                            .for_each(sink);
                    })
                })
            };
            vec![
                Entrant::repeating(Contender::Millpond, move || time(&mut ours)),
                theirs(2),
                theirs(1024),
            ]
        },
    )
}
