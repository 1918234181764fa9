//! Builders and groups, from TOML and JSON.

use std::backtrace::Backtrace;
use std::collections::BTreeMap;
use std::time::Duration;

use millpond::{
    BuildError, Builder, CpuPool, CpuPoolBuilder, GroupConfig, Priority, QueuePolicy,
    RejectionPolicy, SchedulingPolicy, ThreadPool,
};
use millpond_tests::{millis, occupy, watchdog};

use crate::common::start;

const POOL: &str = r#"# Every key, none at its default.
thread_count = 3
max_spare_threads = 7
thread_name = "décodeur \"2\""
stack_size = 1_048_576
max_queue_size = 64
max_queue_delay = "50ms"
adaptive_lifo = true
overtake_after = "2ms"
drain_on_shutdown = false
collect_timings = true
record_timeline = 1000
queue_policy = "fifo"
scheduling_policy = "round-robin"
rejection_policy = 'CallerRuns'  # As in the code.
default_priority = "HIGH"
default_run_budget = "1m 30s"
work_sharing = false
"#;

fn assert_same<T: std::fmt::Debug>(read: T, made: T) {
    assert_eq!(format!("{read:?}"), format!("{made:?}"));
}

fn the_same_pool() -> Builder {
    ThreadPool::builder()
        .thread_count(3)
        .max_spare_threads(7)
        .thread_name("décodeur \"2\"")
        .stack_size(1 << 20)
        .max_queue_size(64)
        .max_queue_delay(millis(50))
        .adaptive_lifo(true)
        .overtake_after(millis(2))
        .drain_on_shutdown(false)
        .collect_timings(true)
        .record_timeline(1000)
        .queue_policy(QueuePolicy::Fifo)
        .scheduling_policy(SchedulingPolicy::RoundRobin)
        .rejection_policy(RejectionPolicy::CallerRuns)
        .default_priority(Priority::High)
        .default_run_budget(Duration::from_secs(90))
        .work_sharing(false)
}

#[test]
fn each_key_does_what_its_method_does_however_the_file_was_saved() {
    let from_notepad = format!("\u{feff}{}", POOL.trim_end().replace('\n', " \r\n\r\n\t"));
    let reversed = Vec::from_iter(POOL.lines().rev()).join("\n");
    for text in [POOL, &from_notepad, &reversed] {
        assert_same(toml::from_str(text).unwrap(), the_same_pool());
    }
    let json: serde_json::Value = toml::from_str(POOL).unwrap();
    let pretty = format!("{json:#}").replace('\n', "\r\n");
    assert_same(
        serde_json::from_reader(pretty.as_bytes()).unwrap(),
        the_same_pool(),
    );
    assert_same(serde_json::from_value(json).unwrap(), the_same_pool());
}

#[test]
fn every_key_is_optional_and_may_be_null() {
    assert_same(toml::from_str("").unwrap(), ThreadPool::builder());
    let nulls = r#"{"thread_count": null, "max_queue_delay": null}"#;
    assert_same(serde_json::from_str(nulls).unwrap(), CpuPool::builder());
    assert_eq!(toml::from_str(""), Ok(GroupConfig::default()));
}

#[test]
fn zero_threads_means_what_it_means_to_each_builder() {
    let text = "thread_count = 0";
    assert_same(toml::from_str(text).unwrap(), ThreadPool::builder());
    assert_same(
        toml::from_str(text).unwrap(),
        CpuPool::builder().thread_count(1),
    );
}

#[test]
fn a_duration_may_be_spelled_in_the_ordinary_ways() {
    for text in [
        "1500ms",
        "1.5s",
        " 1s 500ms ",
        "1500 ms",
        "1500000µs",
        "1.5 seconds",
        "1.5 Seconds",
        "1500 milliseconds",
        "1500MS",
        "1 SECOND 499 Milliseconds 999 microseconds 1000 nanoseconds",
        "500 millis 1sec",
    ] {
        let read = toml::from_str(&format!("max_queue_delay = '{text}'"));
        assert_same(
            read.unwrap(),
            CpuPool::builder().max_queue_delay(millis(1_500)),
        );
    }
}

#[test]
fn never_lifts_a_limit_even_one_that_a_group_inherits() {
    let _watchdog = watchdog();
    let text = "thread_count = 1\nmax_queue_delay = '1ms'\ndefault_run_budget = 'Never'";
    let (pool, clock) = start(toml::from_str(text).unwrap());
    let group = |text| pool.group().config(toml::from_str(text).unwrap());
    let groups = ["", "max_queue_delay = 'never'"].map(|text| group(text).build().unwrap());
    let gate = occupy(&pool);
    let tasks = groups.each_ref().map(|group| group.submit(|| ()));
    clock.advance(Duration::from_secs(365 * 24 * 3600));
    gate.open();
    assert_eq!(tasks.map(|task| task.join().is_ok()), [false, true]);
    assert_eq!(pool.metrics().overran, 0);
}

#[test]
fn a_stack_size_may_have_a_unit() {
    for (text, bytes) in [
        ("8MiB", 8 << 20),
        (" 0.5 mib ", 512 << 10),
        ("256KiB", 256 << 10),
        ("8 MB", 8_000_000),
        ("65536", 65_536),
    ] {
        let read = toml::from_str(&format!("stack_size = '{text}'"));
        assert_same(read.unwrap(), CpuPool::builder().stack_size(bytes));
    }
}

#[test]
fn a_stack_too_small_is_refused_and_the_least_one_survives_a_panic() {
    const LEAST: usize = 64 << 10;
    let _watchdog = watchdog();
    let build = |bytes| {
        toml::from_str::<Builder>(&format!("stack_size = {bytes}"))
            .unwrap()
            .build()
    };
    for bytes in [0, 8, LEAST - 1] {
        assert!(matches!(build(bytes), Err(BuildError::StackTooSmall(it)) if it == bytes));
    }
    let pool = build(LEAST).unwrap();
    let task = pool.submit(|| panic!("{}", Backtrace::force_capture()));
    assert!(task.join().is_err());
    assert_eq!(pool.metrics().panicked, 1);
}

#[test]
fn an_error_names_the_key_and_the_cause() {
    for (key, value, cause) in [
        ("thread_cuont", "2", "thread_count"),
        ("thread-count", "2", "thread_count"),
        ("on_panic", "true", "unknown"),
        ("thread_count", "-1", "-1"),
        ("thread_count", "2.5", "2.5"),
        ("thread_count", r#""many""#, "many"),
        ("thread_name", "7", "string"),
        ("work_sharing", r#""yes""#, "boolean"),
        ("max_queue_delay", "50", r#"such as "50ms""#),
        ("max_queue_delay", r#""50""#, "unit"),
        ("max_queue_delay", r#""""#, "empty"),
        ("max_queue_delay", r#""0""#, r#"write "never""#),
        ("max_queue_delay", r#""5M""#, "ambiguous"),
        ("max_queue_delay", r#""1H 0.5M""#, "ambiguous"),
        ("max_queue_delay", r#""30 days""#, "under 30 days"),
        ("stack_size", r#""8 lots""#, "8MiB"),
        ("stack_size", r#""1,5MiB""#, "1,5MiB"),
        ("stack_size", r#""99EiB""#, "too large"),
        ("stack_size", "-1", "-1"),
        ("max_queue_delay", r#""-5ms""#, "-5ms"),
        ("max_queue_delay", r#""1,5s""#, "1,5s"),
        ("max_queue_delay", r#""99999999999999999999s""#, "too large"),
        ("rejection_policy", r#""drop""#, "evict_lowest"),
    ] {
        let toml = toml::from_str::<Builder>(&format!("{key} = {value}")).unwrap_err();
        let json = serde_json::from_str::<Builder>(&format!(r#"{{"{key}": {value}}}"#));
        // Not TOML's whole report, which quotes the line.
        for error in [toml.message(), &json.unwrap_err().to_string()] {
            assert!(error.contains(key) && error.contains(cause), "{error}");
        }
    }
    let twice = serde_json::from_str::<GroupConfig>(r#"{"weight": 1, "weight": 2}"#);
    assert!(
        twice
            .unwrap_err()
            .to_string()
            .contains("duplicate field `weight`")
    );
    let not_its_own = toml::from_str::<CpuPoolBuilder>("queue_policy = 'lifo'");
    assert!(
        not_its_own
            .unwrap_err()
            .message()
            .contains("`queue_policy`")
    );
    let placed = toml::from_str::<Builder>("thread_count = 1\n\nstack_size = 'big'");
    assert!(placed.unwrap_err().to_string().contains("line 3"));
}

#[test]
fn a_group_takes_what_its_config_has_and_keeps_the_rest() {
    let _watchdog = watchdog();
    let text = r#"
        [full]
        name = "a \"b\"\n{c}"
        weight = 3
        max_running = 2
        max_queue_size = 1
        queue_policy = "lifo"
        rejection_policy = "discard"
        max_queue_delay = "1h"
        adaptive_lifo = true

        [partial]
        max_queue_size = 1

        [weightless]
        weight = 0
    "#;
    let configs: BTreeMap<String, GroupConfig> = toml::from_str(text).unwrap();
    let pool = ThreadPool::new(1);
    let group = |key: &str| pool.group().name("kept").config(configs[key].clone());
    let made = (pool.group().name("a \"b\"\n{c}").weight(3).max_running(2))
        .max_queue_size(1)
        .queue_policy(QueuePolicy::Lifo)
        .rejection_policy(RejectionPolicy::Discard)
        .max_queue_delay(Duration::from_secs(3600))
        .adaptive_lifo(true);
    assert_same(group("full"), made);
    assert!(matches!(
        group("weightless").build(),
        Err(BuildError::InvalidWeight(0))
    ));

    let (partial, _gate) = (group("partial").build().unwrap(), occupy(&pool));
    assert_eq!(partial.name(), Some("kept"));
    assert_eq!([(); 2].map(|()| partial.post(|| ()).is_ok()), [true, false]);
}
