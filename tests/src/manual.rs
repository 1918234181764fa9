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
    guarantees: "docs/guarantees.md",
    guide: "docs/guide.md",
    migrating: "docs/migrating.md",
    porting: "docs/porting.md",
    production: "docs/production.md",
    sharing: "docs/sharing.md",
    testing: "docs/testing.md",
}
