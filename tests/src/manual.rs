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
    crate_readme: "std-adapter/README.md",
    architecture: "docs/architecture.md",
    r#async: "docs/async.md",
    guide: "docs/guide.md",
    porting: "docs/porting.md",
    production: "docs/production.md",
    groups: "docs/groups.md",
    long_jobs: "docs/long-jobs.md",
    waiting: "docs/waiting.md",
    testing: "docs/testing.md",
}
