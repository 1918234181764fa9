//! Lists a crate's public API in terms that a change to its private parts leaves alone.

mod listing;

use std::env;
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1));
    if arguments.is_empty() {
        return Err("usage: list-public-api RUSTDOC_JSON [DEPENDENCY_JSON...]".into());
    }
    let files = Vec::from_iter(arguments.iter().map(String::as_str));
    print!("{}", listing::list(&files)?);
    Ok(())
}
