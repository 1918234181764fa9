//! Runs the code in the README and in `docs/` as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)+) => {
        $(
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )+
    };
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    r#async: "docs/async.md",
    back_pressure: "docs/back-pressure.md",
    cancellation: "docs/cancellation.md",
    futures: "docs/futures.md",
    guarantees: "docs/guarantees.md",
    guide: "docs/guide.md",
    life_cycle: "docs/life-cycle.md",
    metrics: "docs/metrics.md",
    migrating: "docs/migrating.md",
    ordering: "docs/ordering.md",
    porting: "docs/porting.md",
    production: "docs/production.md",
    groups: "docs/groups.md",
    long_jobs: "docs/long-jobs.md",
    waiting: "docs/waiting.md",
    testing: "docs/testing.md",
    timers: "docs/timers.md",
}
