//! Tasks that each submit and join the next, in and out of two lanes and their capped parent.

use std::sync::Arc;

use millpond::Spawner;
use millpond::mock::MockPlatform;
use millpond_tests::{Crowd, Stage, millis, workers};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Pool,
    Parent,
    Lane(usize),
}

#[derive(Clone, Copy, Debug)]
struct Link {
    place: Place,
    /// Whether its joiner first leaves it time to start on another worker.
    is_joined_late: bool,
}

impl Link {
    const KINDS: usize = 8;

    fn numbered(number: usize) -> Self {
        let places = [Place::Pool, Place::Parent, Place::Lane(0), Place::Lane(1)];
        Self {
            place: places[number % Self::KINDS / 2],
            is_joined_late: number % 2 == 1,
        }
    }
}

struct Places {
    mock: MockPlatform,
    pool: Spawner<MockPlatform>,
    parent: Spawner<MockPlatform>,
    in_parent: Crowd,
    in_lanes: [Crowd; 2],
}

impl Places {
    fn spawner(&self, place: Place) -> Spawner<MockPlatform> {
        match place {
            Place::Pool => self.pool.clone(),
            Place::Parent => self.parent.clone(),
            Place::Lane(key) => self.parent.lane(key),
        }
    }

    /// Lasts 5 ms, and is counted under each cap of `place`.
    fn work(&self, place: Place) {
        let sleep = || self.mock.sleep(millis(5));
        match place {
            Place::Pool => sleep(),
            Place::Parent => self.in_parent.task(sleep)(),
            Place::Lane(key) => self.in_parent.task(self.in_lanes[key].task(sleep))(),
        }
    }

    fn run(self: &Arc<Self>, chain: &[Link]) {
        let [link, rest @ ..] = chain else { return };
        let (places, place, rest) = (Arc::clone(self), link.place, rest.to_vec());
        let handle = self.spawner(place).submit(move || {
            places.work(place);
            places.run(&rest);
            places.work(place);
        });
        if link.is_joined_late {
            self.mock.sleep(millis(1));
        }
        handle.join().unwrap();
    }

    /// Keeps asking for a turn in `place`, and so takes any that is lent for nothing.
    fn compete(self: &Arc<Self>, place: Place) {
        let (places, spawner) = (Arc::clone(self), self.spawner(place));
        _ = self.spawner(place).spawn_future(async move {
            for _ in 0..4 {
                _ = spawner.sleep(millis(7)).await;
                places.work(place);
            }
        });
    }
}

fn check(cap: usize, chain: Vec<Link>, rivals: &'static [Place]) {
    // The harness shows this only on a failure, and the last line is the case that failed.
    println!("a cap of {cap}, beside {rivals:?}: {chain:?}");
    let scenario = move |stage: &Stage| {
        let places = Arc::new(Places {
            mock: stage.mock.clone(),
            pool: stage.spawner(),
            parent: stage.capped(cap).spawner(),
            in_parent: Crowd::default(),
            in_lanes: Default::default(),
        });
        rivals.iter().for_each(|&place| places.compete(place));
        places.run(&chain);
        assert!(places.in_parent.most() <= cap);
        assert!(places.in_lanes.iter().all(|lane| lane.most() <= 1));
    };
    Stage::explore(1, || workers(5), scenario);
}

/// One in 11 of the chains that start in a lane, and have four more links.
fn chains() -> impl Iterator<Item = Vec<Link>> {
    let (kinds, first) = (Link::KINDS, Link::numbered(4));
    (0..kinds.pow(4)).step_by(11).map(move |number| {
        let rest = (0..4).map(|digit| Link::numbered(number / kinds.pow(digit)));
        [first].into_iter().chain(rest).collect()
    })
}

#[test]
fn a_chain_of_joins_ends_wherever_it_leads() {
    for cap in [1, 2] {
        chains().for_each(|chain| check(cap, chain, &[]));
    }
}

#[test]
fn a_chain_of_joins_keeps_every_cap() {
    for cap in [1, 2] {
        let rivals = &[Place::Parent, Place::Lane(0), Place::Lane(1)];
        chains().for_each(|chain| check(cap, chain, rivals));
    }
}
