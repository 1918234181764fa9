//! One program, which differs in a `use`, behaves alike on std, on the stand-ins, and inside a run.

macro_rules! program {
    ($($root:ident)::+) => {
        use $($root)::+::sync::atomic::{AtomicBool, AtomicI8, Ordering::SeqCst};
        use $($root)::+::sync::mpsc::{self, RecvTimeoutError, TryRecvError, TrySendError};
        use $($root)::+::sync::{Arc, Barrier, Condvar, Mutex, RwLock, TryLockError};
        use $($root)::+::thread;
        use $($root)::+::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

        const MOMENT: Duration = Duration::from_millis(1);

        pub const PARTS: [fn(); 13] =
            [
                locks, poison, condvar, barrier, channels, rendezvous, atomics, scopes,
                scoped_panics, builders, parking, dates, deprecated,
            ];

        fn locks() {
            let (mutex, shared) = (Mutex::new(1), RwLock::new(2));
            let held = mutex.lock().unwrap();
            assert!(matches!(mutex.try_lock(), Err(TryLockError::WouldBlock)));
            let readers = [shared.read().unwrap(), shared.try_read().unwrap()];
            assert!(shared.try_write().is_err());
            assert_eq!(format!("{held} {readers:?}"), "1 [2, 2]");
            drop((held, readers));
            let unsized_lock: &Mutex<[u8]> = &Mutex::new([1, 2]);
            assert_eq!(unsized_lock.lock().unwrap().len(), 2);
            *shared.write().unwrap() += *mutex.try_lock().unwrap();
            assert_eq!(shared.into_inner().unwrap(), 3);
        }

        fn poison() {
            let mutex = Arc::new(Mutex::new(7));
            let shared = Arc::clone(&mutex);
            let holder = thread::spawn(move || {
                let _held = shared.lock();
                panic!("poison");
            });
            assert_eq!(holder.join().unwrap_err().downcast_ref(), Some(&"poison"));
            assert_eq!(*mutex.lock().unwrap_err().into_inner(), 7);
            mutex.clear_poison();
            assert!(!mutex.is_poisoned());
        }

        fn condvar() {
            let pair = Arc::new((Mutex::new(false), Condvar::new()));
            let (start, held) = (Instant::now(), pair.0.lock().unwrap());
            let (held, wait) = pair.1.wait_timeout_while(held, MOMENT, |it| !*it).unwrap();
            assert!(wait.timed_out() && start.elapsed() >= MOMENT);
            let shared = Arc::clone(&pair);
            thread::spawn(move || {
                *shared.0.lock().unwrap() = true;
                shared.1.notify_one();
            });
            assert!(*pair.1.wait_while(held, |it| !*it).unwrap());
        }

        fn barrier() {
            let barrier = Arc::new(Barrier::new(2));
            let shared = Arc::clone(&barrier);
            let other = thread::spawn(move || [(); 2].map(|()| shared.wait().is_leader()));
            let follows = [(); 2].map(|()| !barrier.wait().is_leader());
            assert_eq!(other.join().unwrap(), follows);
        }

        fn channels() {
            let (sender, receiver) = mpsc::sync_channel(1);
            assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
            assert_eq!(receiver.recv_timeout(MOMENT), Err(RecvTimeoutError::Timeout));
            sender.send(1).unwrap();
            assert_eq!(sender.try_send(2), Err(TrySendError::Full(2)));
            thread::spawn(move || (2..5).try_for_each(|n| sender.send(n)));
            assert_eq!(Vec::from_iter(&receiver), [1, 2, 3, 4]);
            assert_eq!(receiver.try_recv(), Err(TryRecvError::Disconnected));

            let ((sender, receiver), message) = (mpsc::channel(), Arc::new(()));
            sender.send(Arc::clone(&message)).unwrap();
            drop(receiver);
            assert_eq!(Arc::strong_count(&message), 1);
            assert!(sender.send(message).is_err());
        }

        fn rendezvous() {
            let (sender, receiver) = mpsc::sync_channel(0);
            assert_eq!(sender.try_send(1), Err(TrySendError::Full(1)));
            let other = thread::spawn(move || [sender.send(2), sender.send(3)]);
            assert_eq!(receiver.recv(), Ok(2));
            drop(receiver);
            assert_eq!(other.join().unwrap(), [Ok(()), Err(mpsc::SendError(3))]);
        }

        fn atomics() {
            let (number, flag) = (AtomicI8::new(127), Arc::new(AtomicBool::default()));
            assert_eq!(number.fetch_add(1, SeqCst), 127);
            assert_eq!(number.compare_exchange(0, 1, SeqCst, SeqCst), Err(-128));
            assert_eq!(number.fetch_update(SeqCst, SeqCst, i8::checked_neg), Err(-128));
            let shared = Arc::clone(&flag);
            thread::spawn(move || shared.store(true, SeqCst));
            while !flag.load(SeqCst) {
                thread::yield_now();
            }
        }

        fn scopes() {
            let (mut parts, total) = ([1, 2], Mutex::new(0));
            let seen = thread::scope(|scope| {
                for part in &mut parts {
                    let total = &total;
                    scope.spawn(move || {
                        *part *= 10;
                        scope.spawn(move || *total.lock().unwrap() += *part);
                    });
                }
                let inner = scope.spawn(|| thread::scope(|it| it.spawn(|| 7).join().unwrap()));
                while !inner.is_finished() {
                    thread::yield_now();
                }
                inner.join().unwrap()
            });
            assert_eq!((seen, parts, total.into_inner().unwrap()), (7, [10, 20], 30));
        }

        fn scoped_panics() {
            use std::panic::catch_unwind;

            let joined = thread::scope(|scope| scope.spawn(|| panic!("joined")).join());
            assert_eq!(joined.unwrap_err().downcast_ref(), Some(&"joined"));
            assert!(catch_unwind(|| thread::scope(|it| _ = it.spawn(|| panic!()))).is_err());

            let has_ended = AtomicBool::new(false);
            let own = catch_unwind(|| {
                thread::scope(|scope| {
                    scope.spawn(|| {
                        thread::sleep(MOMENT);
                        has_ended.store(!thread::panicking(), SeqCst);
                    });
                    panic!("own");
                })
            });
            assert_eq!(own.unwrap_err().downcast_ref(), Some(&"own"));
            assert!(has_ended.into_inner());
        }

        fn builders() {
            let named = || thread::Builder::new().name("clerk".into()).stack_size(1 << 20);
            let clerk = named().spawn(thread::current).unwrap();
            let id: thread::ThreadId = clerk.thread().id();
            let itself: thread::Thread = clerk.join().unwrap();
            assert_eq!((itself.id(), itself.name()), (id, Some("clerk")));
            assert_ne!(id, thread::current().id());
            assert_eq!(thread::spawn(thread::current).join().unwrap().name(), None);

            let mut count = 0;
            thread::scope(|scope| _ = named().spawn_scoped(scope, || count += 1).unwrap());
            // SAFETY: the thread is joined at once.
            #[allow(unsafe_code)]
            let borrower = unsafe { named().spawn_unchecked(|| count += 1) };
            borrower.unwrap().join().unwrap();
            assert_eq!(count, 2);
            assert!(thread::available_parallelism().is_ok());
        }

        fn parking() {
            thread::current().unpark();
            thread::park();
            thread::park_timeout(MOMENT);
            let may_go = AtomicBool::new(false);
            thread::scope(|scope| {
                let sleeper = scope.spawn(|| {
                    while !may_go.load(SeqCst) {
                        thread::park();
                    }
                });
                may_go.store(true, SeqCst);
                sleeper.thread().unpark();
            });
        }

        fn dates() {
            const HOUR: Duration = Duration::from_secs(3600);
            let now = SystemTime::now();
            assert!(now.duration_since(UNIX_EPOCH).unwrap() > 50 * 365 * 24 * HOUR);
            assert_eq!(now.duration_since(now + HOUR).unwrap_err().duration(), HOUR);
            assert!((now - 2 * HOUR).elapsed().unwrap() > HOUR);
            assert_eq!(SystemTime::UNIX_EPOCH.checked_add(Duration::MAX), None);
        }

        #[allow(deprecated)]
        fn deprecated() {
            use $($root)::+::sync::atomic::{ATOMIC_USIZE_INIT, AtomicPtr, spin_loop_hint};

            let (start, number) = (Instant::now(), ATOMIC_USIZE_INIT);
            thread::sleep_ms(1);
            assert!(start.elapsed() >= MOMENT);
            thread::park_timeout_ms(1);
            spin_loop_hint();
            assert_eq!([1, 2].map(|new| number.compare_and_swap(0, new, SeqCst)), [0, 1]);
            assert_eq!(format!("{:p}", AtomicPtr::<u8>::default()), "0x0");
            // Only a spurious wake ends one of these before its time.
            let (mutex, condvar) = (Mutex::new(()), Condvar::new());
            assert!((0..100).any(|_| !condvar.wait_timeout_ms(mutex.lock().unwrap(), 1).unwrap().1));
        }
    };
}

mod real {
    program!(std);
}

mod mocked {
    program!(millpond::mock);
}

#[test]
fn on_std() {
    real::PARTS.iter().for_each(|part| part());
}

#[test]
fn outside_a_run() {
    mocked::PARTS.iter().for_each(|part| part());
}

#[test]
fn inside_a_run() {
    let runner = millpond::mock::Runner::new().spurious_wakes(true);
    for part in mocked::PARTS {
        runner.check(0..50, part);
    }
}
