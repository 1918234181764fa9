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

/// How a task is joined.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    AtOnce,
    /// It has had time to start on another worker.
    Late,
    AfterTimeout,
    /// By a fork, which another worker may have stolen.
    InFork,
}

type Link = (Place, Way);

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
        let &[(place, way), ref rest @ ..] = chain else {
            return;
        };
        let (places, rest) = (Arc::clone(self), rest.to_vec());
        let handle = self.spawner(place).submit(move || {
            places.work(place);
            places.run(&rest);
            places.work(place);
        });
        let pause = || self.mock.sleep(millis(1));
        match way {
            Way::AtOnce => {}
            Way::Late => pause(),
            Way::AfterTimeout => _ = handle.wait_timeout(millis(8)),
            Way::InFork => return millpond::join(pause, || handle.join().unwrap()).1,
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

/// Checks a sample of the chains that start in a lane, and have four more links.
fn check_sample(places: &[Place], ways: &[Way], rivals: &'static [Place]) {
    let mut dice = oorandom::Rand32::new(0);
    let mut pick = |count: usize| dice.rand_range(0..count as u32) as usize;
    for round in 0..SAMPLE {
        let mut chain = vec![(Place::Lane(0), Way::AtOnce)];
        chain.extend((0..4).map(|_| (places[pick(places.len())], ways[pick(ways.len())])));
        check(1 + round % 2, chain, rivals);
    }
}

const SAMPLE: usize = 100;
const EVERYWHERE: [Place; 4] = [Place::Pool, Place::Parent, Place::Lane(0), Place::Lane(1)];

#[test]
fn a_chain_of_joins_ends_wherever_it_leads() {
    check_sample(&EVERYWHERE, &[Way::AtOnce, Way::Late], &[]);
}

#[test]
fn a_chain_of_joins_keeps_every_cap() {
    check_sample(&EVERYWHERE, &[Way::AtOnce, Way::Late], &EVERYWHERE[1..]);
}

#[test]
fn a_chain_of_joins_can_pass_through_forks() {
    check_sample(&EVERYWHERE, &[Way::AtOnce, Way::InFork], &[]);
}

#[test]
fn a_chain_of_joins_can_have_timeouts() {
    check_sample(&EVERYWHERE[..3], &[Way::Late, Way::AfterTimeout], &[]);
}

#[test]
fn a_stack_that_has_entered_a_lane_twice_can_lend_its_turn() {
    let places = [Place::Lane(0), Place::Parent, Place::Lane(0)];
    let mut chain = places.map(|place| (place, Way::AtOnce)).to_vec();
    chain.extend([(Place::Pool, Way::Late), (Place::Lane(0), Way::AtOnce)]);
    check(1, chain, &[]);
}

#[test]
fn a_task_that_has_timed_out_lends_its_turn_again_to_a_borrower_that_wants_it_back() {
    let scenario = |stage: &Stage| {
        let (lane, pool, long) = (stage.capped(1), stage.spawner(), stage.lasting(10));
        let (own, again, meanwhile) = (lane.spawner(), lane.spawner(), long.clone());
        // The first task takes the turn back during this wait, and has it when the wait ends.
        let borrower = move || {
            long();
            let future = own.spawn_future(own.sleep(millis(50)));
            future.wait_timeout(millis(2))
        };
        let first = lane.submit(move || {
            let middle = pool.submit(move || again.submit(borrower).join());
            assert!(!middle.wait_timeout(millis(5)));
            meanwhile();
            middle.join()
        });
        assert_eq!(first.join(), Ok(Ok(Ok(false))));
    };
    Stage::explore(20, || workers(4), scenario);
}
