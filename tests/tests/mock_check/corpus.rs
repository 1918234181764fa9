//! Classic bugs, written as an application would have them, each with its fixed twin.
//!
//! The benchmarks compile this file against shuttle too, so all it uses comes from `kit`. A report
//! must name each line that ends in `// !`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::kit::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use super::kit::sync::{Arc, Barrier, Condvar, Mutex, RwLock, mpsc};
use super::kit::{ThreadPool, thread};

#[derive(Clone, Copy, PartialEq)]
pub enum Twin {
    Buggy,
    Fixed,
}
use Twin::{Buggy, Fixed};

/// How much time may pass in a run while threads could go on.
pub const STALLS: Duration = Duration::from_secs(2);

macro_rules! programs {
    ($($name:ident)+) => {
        pub const PROGRAMS: &[(&str, fn(Twin))] = &[$((stringify!($name), $name)),+];
    };
}

programs! {
    lost_update unlocked_between_read_and_write check_then_act lock_order three_philosophers
    lost_wake if_for_while one_condvar_for_two_conditions flag_before_data double_initialization
    nested_read_locks lock_held_across_join torn_pair sender_left_alive counted_after_posting
    reused_top_of_stack try_lock_drops_work barrier_too_few timeout_races_its_work
    sleep_for_synchronization two_preemptions_among_ten
}

/// Runs `task` as `count` tasks that share `state`, and gives that back when they have ended.
#[track_caller]
fn together<S: Send + Sync + 'static>(
    count: usize,
    state: S,
    task: impl Fn(&S, usize) + Copy + Send + 'static,
) -> Arc<S> {
    let (pool, state) = (ThreadPool::new(count.min(4)), Arc::new(state));
    for index in 0..count {
        let state = Arc::clone(&state);
        pool.post(move || task(&state, index)).unwrap();
    }
    state
}

fn lost_update(twin: Twin) {
    let hits = together(2, AtomicUsize::new(0), move |hits, _| match twin {
        Buggy => hits.store(hits.load(SeqCst) + 1, SeqCst), // !
        Fixed => _ = hits.fetch_add(1, SeqCst),
    });
    assert_eq!(hits.load(SeqCst), 2); // !
}

fn unlocked_between_read_and_write(twin: Twin) {
    let log = together(3, Mutex::new(Vec::new()), move |log, entry| {
        if twin == Fixed {
            return log.lock().unwrap().push(entry);
        }
        let mut copy = log.lock().unwrap().clone(); // !
        copy.push(entry);
        *log.lock().unwrap() = copy; // !
    });
    assert_eq!(log.lock().unwrap().len(), 3);
}

fn check_then_act(twin: Twin) {
    together(2, Mutex::new(100), move |balance, _| {
        let mut held = balance.lock().unwrap(); // !
        if *held >= 70 {
            if twin == Buggy {
                drop(held);
                held = balance.lock().unwrap(); // !
            }
            *held -= 70;
            assert!(*held >= 0, "overdrawn"); // !
        }
    });
}

fn lock_order(twin: Twin) {
    together(2, [Mutex::new(5), Mutex::new(5)], move |accounts, from| {
        let first = if twin == Buggy { from } else { 0 };
        let mut one = accounts[first].lock().unwrap(); // !
        let mut other = accounts[1 - first].lock().unwrap(); // !
        (*one, *other) = (*one - 1, *other + 1);
    });
}

fn three_philosophers(twin: Twin) {
    together(3, [const { Mutex::new(()) }; 3], move |forks, seat| {
        let mut mine = [seat, (seat + 1) % 3];
        if twin == Fixed {
            mine.sort();
        }
        let _left = forks[mine[0]].lock().unwrap(); // !
        let _right = forks[mine[1]].lock().unwrap(); // !
    });
}

fn lost_wake(twin: Twin) {
    let state = (AtomicBool::new(false), Mutex::new(()), Condvar::new());
    together(2, state, move |(ready, lock, changed), index| {
        if index == 0 {
            let mut held = lock.lock().unwrap();
            while !ready.load(SeqCst) {
                held = changed.wait(held).unwrap(); // !
            }
        } else {
            let _held = (twin == Fixed).then(|| lock.lock().unwrap());
            ready.store(true, SeqCst);
            changed.notify_one(); // !
        }
    });
}

fn if_for_while(twin: Twin) {
    let state = (Mutex::new(Vec::new()), Condvar::new());
    together(4, state, move |(queue, filled), index| {
        let mut queue = queue.lock().unwrap();
        if index % 2 == 1 {
            queue.push(index);
            return filled.notify_all();
        }
        if twin == Fixed {
            queue = filled.wait_while(queue, |it| it.is_empty()).unwrap();
        } else if queue.is_empty() {
            queue = filled.wait(queue).unwrap(); // !
        }
        queue.pop().expect("woken with nothing to take"); // !
    });
}

fn one_condvar_for_two_conditions(twin: Twin) {
    let state = (Mutex::new(false), Condvar::new());
    together(4, state, move |(is_full, changed), index| {
        let (fills, mut is_full) = (index < 2, is_full.lock().unwrap());
        while *is_full == fills {
            is_full = changed.wait(is_full).unwrap(); // !
        }
        *is_full = fills;
        match twin {
            Buggy => changed.notify_one(), // !
            Fixed => changed.notify_all(),
        }
    });
}

fn flag_before_data(twin: Twin) {
    let state = (AtomicBool::new(false), AtomicUsize::new(0));
    together(2, state, move |(is_loaded, port), index| {
        match (index, twin) {
            (0, Buggy) => {
                is_loaded.store(true, SeqCst); // !
                port.store(8080, SeqCst); // !
            }
            (0, Fixed) => {
                port.store(8080, SeqCst);
                is_loaded.store(true, SeqCst);
            }
            _ => assert!(!is_loaded.load(SeqCst) || port.load(SeqCst) == 8080), // !
        }
    });
}

fn double_initialization(twin: Twin) {
    let state = (RwLock::new(BTreeMap::new()), AtomicUsize::new(0));
    let state = together(3, state, move |(cache, connections), _| {
        let is_cached = cache.read().unwrap().contains_key("db"); // !
        if !is_cached {
            let mut cache = cache.write().unwrap(); // !
            if twin == Buggy || !cache.contains_key("db") {
                cache.insert("db", connections.fetch_add(1, SeqCst));
            }
        }
    });
    assert_eq!(state.1.load(SeqCst), 1);
}

fn nested_read_locks(twin: Twin) {
    together(2, RwLock::new(1), move |limit, index| {
        if index == 1 {
            *limit.write().unwrap() += 1; // !
            return;
        }
        let outer = limit.read().unwrap(); // !
        let inner = match twin {
            Buggy => *limit.read().unwrap(), // !
            Fixed => *outer,
        };
        assert_eq!(*outer, inner);
    });
}

fn lock_held_across_join(twin: Twin) {
    let (pool, totals) = (ThreadPool::new(2), Arc::new(Mutex::new(0)));
    let shared = Arc::clone(&totals);
    let task = pool.submit(move || *shared.lock().unwrap() += 1); // !
    let held = (twin == Buggy).then(|| totals.lock().unwrap()); // !
    task.join().unwrap(); // !
    drop(held);
}

fn torn_pair(twin: Twin) {
    together(
        2,
        [Mutex::new(10), Mutex::new(0)],
        move |[from, to], index| {
            let mut source = from.lock().unwrap();
            if index == 1 {
                return assert_eq!(*source + *to.lock().unwrap(), 10); // !
            }
            *source -= 3;
            let _still_held = (twin == Fixed).then_some(source);
            *to.lock().unwrap() += 3; // !
        },
    );
}

fn sender_left_alive(twin: Twin) {
    let (pool, (sender, results)) = (ThreadPool::new(2), mpsc::channel());
    for n in 1..=3 {
        let sender = sender.clone();
        pool.post(move || sender.send(n).unwrap()).unwrap();
    }
    let _kept = (twin == Buggy).then_some(sender);
    assert_eq!(results.iter().sum::<u32>(), 6); // !
}

fn counted_after_posting(twin: Twin) {
    let (pool, in_flight) = (ThreadPool::new(2), Arc::new(AtomicUsize::new(0)));
    for _ in 0..3 {
        let count = Arc::clone(&in_flight);
        let task = move || assert!(count.fetch_sub(1, SeqCst) > 0); // !
        if twin == Fixed {
            in_flight.fetch_add(1, SeqCst);
        }
        pool.post(task).unwrap(); // !
        if twin == Buggy {
            in_flight.fetch_add(1, SeqCst); // !
        }
    }
}

/// A free list of slots 1 to 3. The fixed top has a count of changes above its low two bits.
fn reused_top_of_stack(twin: Twin) {
    let below = [0, 2, 3, 0].map(AtomicUsize::new);
    let state = (AtomicUsize::new(1), below, Mutex::new([false; 4]));
    together(2, state, move |(top, below, in_use), index| {
        let after = |old: usize, slot| slot + if twin == Fixed { old / 4 * 4 + 4 } else { 0 };
        let take = || loop {
            let old = top.load(SeqCst);
            let new = after(old, below[old % 4].load(SeqCst)); // !
            let swapped = top.compare_exchange(old, new, SeqCst, SeqCst); // !
            if swapped.is_ok() {
                let was_in_use = std::mem::replace(&mut in_use.lock().unwrap()[old % 4], true);
                assert!(old % 4 == 0 || !was_in_use, "a slot was handed out twice");
                break old % 4;
            }
        };
        let slot = take();
        take();
        if index == 1 && slot != 0 {
            in_use.lock().unwrap()[slot] = false;
            let push = |old| {
                below[slot].store(old % 4, SeqCst);
                Some(after(old, slot))
            };
            top.fetch_update(SeqCst, SeqCst, push).unwrap();
        }
    });
}

fn try_lock_drops_work(twin: Twin) {
    let written = together(2, Mutex::new(0), move |written, _| match twin {
        Buggy => written.try_lock().into_iter().for_each(|mut it| *it += 1), // !
        Fixed => *written.lock().unwrap() += 1,
    });
    assert_eq!(*written.lock().unwrap(), 2);
}

fn barrier_too_few(twin: Twin) {
    let state = (Barrier::new(2), [0, 0].map(AtomicUsize::new));
    together(2, state, move |(barrier, rounds), me| {
        for round in 1..=2 {
            rounds[me].store(round, SeqCst); // !
            barrier.wait();
            assert_eq!(rounds[1 - me].load(SeqCst), round); // !
            if twin == Fixed {
                barrier.wait();
            }
        }
    });
}

fn timeout_races_its_work(twin: Twin) {
    let (pool, (reply, replies)) = (ThreadPool::new(1), mpsc::channel());
    let answer = move || {
        let sent = reply.send(42); // !
        assert!(sent.is_ok() || twin == Fixed, "the client has gone");
    };
    pool.post(answer).unwrap();
    let answer = replies.recv_timeout(Duration::from_secs(1)); // !
    assert!(answer.is_err() || answer == Ok(42));
}

fn sleep_for_synchronization(twin: Twin) {
    let is_listening = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_listening);
    let server = thread::spawn(move || flag.store(true, SeqCst));
    match twin {
        Buggy => thread::sleep(Duration::from_millis(100)), // !
        Fixed => server.join().unwrap(),
    }
    assert!(is_listening.load(SeqCst)); // !
}

/// The reader must see the state change between its two looks, and the writer must stop halfway.
fn two_preemptions_among_ten(twin: Twin) {
    let state = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(()));
    together(10, state, move |(phase, requests, lock), index| {
        let _held = (twin == Fixed).then(|| lock.lock().unwrap());
        match index {
            4 => {
                let first = phase.load(SeqCst); // !
                assert_ne!((first, phase.load(SeqCst)), (0, 1)); // !
            }
            6 => {
                phase.store(1, SeqCst); // !
                phase.store(2, SeqCst); // !
            }
            _ => (0..3).for_each(|_| _ = requests.fetch_add(1, SeqCst)),
        }
    });
}
