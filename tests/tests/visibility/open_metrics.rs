//! The `prometheus` feature. `.ci/promtool` gives one of these pages to Prometheus's own parser.

use std::collections::BTreeMap;
use std::{fmt, thread};

use millpond::{CpuPool, Group, Priority, RejectionPolicy, TaskOptions, ThreadPool};
use millpond_tests::{Probe, millis, occupy, settle, watchdog};

use crate::common::{AWKWARD, keep_sample, start, taking, timed};

fn page(pool: &ThreadPool<Probe>, prefix: &str) -> String {
    let mut page = String::new();
    pool.write_prometheus(prefix, &mut page).unwrap();
    page
}

/// The value of each series, by its name and labels.
fn samples(pool: &ThreadPool<Probe>) -> BTreeMap<String, f64> {
    let mut samples = BTreeMap::new();
    for line in page(pool, "").lines().filter(|it| !it.starts_with('#')) {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let earlier = samples.insert(series.to_owned(), value.parse().unwrap());
        assert_eq!(earlier, None, "{series} is there twice");
    }
    samples
}

#[test]
fn each_counter_and_gauge_has_the_value_of_its_metric() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(6);
    let (pool, _) = start(builder.rejection_policy(RejectionPolicy::EvictLowest));
    (0..7).for_each(|_| pool.submit(|| ()).join().unwrap());
    (0..2).for_each(|_| assert!(pool.submit(|| panic!("counted")).join().is_err()));
    let _gate = occupy(&pool);
    (0..3).for_each(|_| assert!(pool.submit(|| ()).cancel()));
    (0..4).for_each(|_| _ = pool.post_with(TaskOptions::new().deadline_in(millis(0)), || ()));
    (0..6 + 8).for_each(|_| _ = pool.post(|| ()));
    (0..5).for_each(|_| pool.post_with(Priority::High, || ()).unwrap());

    let expected = [
        ("submitted_total", 36),
        ("completed_total", 7),
        ("panicked_total", 2),
        ("cancelled_total", 3),
        ("expired_total", 4),
        ("evicted_total", 5),
        ("rejected_total", 8),
        ("discarded_total", 0),
        ("pending", 6),
        ("active", 1),
        ("threads", 1),
    ];
    let samples = samples(&pool);
    for (series, value) in expected {
        assert_eq!(samples[series], f64::from(value), "{series}");
    }
    // With no timings and no named groups, nothing stands in for them.
    assert!(
        !samples
            .keys()
            .any(|it| it.contains("seconds") || it.contains("group"))
    );
}

#[test]
fn histograms_are_cumulative_in_seconds_and_include_their_upper_bounds() {
    let _watchdog = watchdog();
    let (pool, clock) = start(timed());
    let gate = occupy(&pool);
    for ms in [1, 10, 11, 100_000] {
        pool.post_with(Priority::High, taking(&clock, ms)).unwrap();
        clock.advance(millis(500));
    }
    let stuck = samples(&pool);
    assert_eq!(stuck["oldest_waiting_seconds"], 2.0);
    assert_eq!(stuck["longest_running_seconds"], 2.0);
    gate.open();
    settle(&pool);

    let samples = samples(&pool);
    let at_most = |family, bound| {
        samples[&format!(r#"{family}_seconds_bucket{{le="{bound}",priority="high"}}"#)]
    };
    let bounds = ["0.0005", "0.001", "0.01", "0.025", "60.0", "+Inf"];
    assert_eq!(
        bounds.map(|it| at_most("run_time", it)),
        [0.0, 1.0, 2.0, 3.0, 3.0, 4.0]
    );
    assert_eq!(
        ["0.5", "1.0", "2.5"].map(|it| at_most("queue_wait", it)),
        [0.0, 1.0, 4.0]
    );
    assert_eq!(samples[r#"run_time_seconds_sum{priority="high"}"#], 100.022);
    assert_eq!(samples[r#"run_time_seconds_count{priority="high"}"#], 4.0);
    assert_eq!(samples[r#"run_time_seconds_count{priority="lowest"}"#], 0.0);
    assert_eq!(samples["oldest_waiting_seconds"], 0.0);
    assert_eq!(samples["longest_running_seconds"], 0.0);
}

#[test]
fn any_group_name_stays_the_text_of_one_label() {
    let _watchdog = watchdog();
    let (pool, clock) = start(timed());
    let groups = AWKWARD.map(|name| pool.group().name(name).weight(1).build().unwrap());
    for (group, tasks) in groups.iter().zip(1..) {
        (0..tasks).for_each(|_| group.post(taking(&clock, 2)).unwrap());
    }
    settle(&pool);
    let written = [
        r#"a\"} 9 #"#,
        "two\\nlines\r\\n# EOF\\n",
        r"ends in \\",
        r"\\n",
        r#"{\"ph\":\"X\"},"#,
        AWKWARD[5],
        "",
    ];
    let samples = samples(&pool);
    for (name, tasks) in written.iter().zip(1..) {
        let series = format!(r#"group_completed_total{{group="{name}"}}"#);
        assert_eq!(samples[&series], f64::from(tasks), "{series}");
    }
    let page = page(&pool, "millpond");
    assert!(page.ends_with('\n') && page.lines().all(|line| line != "# EOF"));
    keep_sample("metrics.txt", &page);
}

#[test]
fn namesakes_are_added_up_and_groups_with_no_name_or_no_life_are_left_out() {
    let _watchdog = watchdog();
    let (pool, clock) = start(timed());
    let named = |name| pool.group().name(name).weight(2).build().unwrap();
    let groups = [named("acme"), named("acme"), pool.group().build().unwrap()];
    drop(named("gone"));
    for group in &groups {
        group.post(taking(&clock, 250)).unwrap();
    }
    pool.shutdown();

    let samples = samples(&pool);
    assert_eq!(samples[r#"group_completed_total{group="acme"}"#], 2.0);
    assert_eq!(samples[r#"group_busy_seconds_total{group="acme"}"#], 0.5);
    let mut of_groups = samples.keys().filter(|it| it.starts_with("group_"));
    assert!(of_groups.all(|it| it.contains(r#"group="acme""#)));
}

#[test]
fn a_counter_keeps_what_a_namesake_did_for_as_long_as_the_series_lasts() {
    let _watchdog = watchdog();
    let (pool, clock) = start(timed());
    let run = |group: &Group<Probe>, tasks| {
        (0..tasks).for_each(|_| group.post(taking(&clock, 250)).unwrap());
        settle(&pool);
    };
    let acme = |tasks| {
        let group = pool.group().name("acme").weight(1).build().unwrap();
        run(&group, tasks);
        group
    };
    let read = |name| (samples(&pool).get(&format!(r#"group_{name}{{group="acme"}}"#))).copied();
    let counts = || ["submitted_total", "completed_total", "pending"].map(|it| read(it).unwrap());

    let (first, second) = (acme(3), acme(1));
    let gate = occupy(&pool);
    first.post(|| ()).unwrap();
    assert_eq!(counts(), [5.0, 4.0, 1.0]);
    gate.open();
    run(&first, 2);
    drop(first);
    assert_eq!(counts(), [7.0, 7.0, 0.0]);
    assert!(read("busy_seconds_total") >= Some(1.0));

    // No page falls between the two, so to Prometheus it is one series.
    drop(second);
    let third = acme(1);
    assert_eq!(counts(), [8.0, 8.0, 0.0]);

    drop(third);
    assert_eq!(read("completed_total"), None);
    let _fourth = acme(1);
    assert_eq!(counts(), [1.0, 1.0, 0.0]);
}

#[test]
fn pages_written_at_once_neither_fall_nor_count_a_task_twice() {
    const TASKS: u32 = 100;
    let _watchdog = watchdog();
    let (pool, _) = start(ThreadPool::builder().thread_count(1));
    let acme = || pool.group().name("acme").build().unwrap();
    let completed = || samples(&pool)[r#"group_completed_total{group="acme"}"#];
    let _lasting = acme();
    let churn = || {
        let mut last = 0.0;
        for _ in 0..TASKS {
            let group = acme();
            let now = completed();
            assert!(now >= last, "{now} after {last}");
            last = now;
            group.submit(|| ()).join().unwrap();
        }
    };
    thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(churn)));
    settle(&pool);
    assert_eq!(completed(), f64::from(2 * TASKS));
}

#[test]
fn any_prefix_gives_valid_names() {
    let _watchdog = watchdog();
    let (pool, _) = start(timed());
    for (prefix, start) in [
        ("app", "app_"),
        ("app_", "app_"),
        ("my-app.io", "my_app_io_"),
        ("3d", "pool_3d_"),
        ("_app", "pool__app_"),
        ("été", "pool__t__"),
        ("a\n{b}é", "a__b___"),
    ] {
        let page = page(&pool, prefix);
        assert!(page.contains(&format!("\n{start}pending 0\n")), "{page}");
        for line in page.lines() {
            let described = line.strip_prefix("# ").map(|it| &it["HELP ".len()..]);
            assert!(described.unwrap_or(line).starts_with(start), "{line}");
        }
    }
}

#[test]
fn a_writer_may_use_the_pool_and_its_error_is_returned() {
    struct Failing<'a>(&'a CpuPool);

    impl fmt::Write for Failing<'_> {
        fn write_str(&mut self, _: &str) -> fmt::Result {
            let group = self.0.group().name("meanwhile").build().unwrap();
            group.submit(|| ()).join().unwrap();
            Err(fmt::Error)
        }
    }

    let _watchdog = watchdog();
    let pool = CpuPool::builder().collect_timings(true).build().unwrap();
    assert_eq!(pool.write_prometheus("", Failing(&pool)), Err(fmt::Error));
    assert_eq!(pool.metrics().completed, 1);
}
