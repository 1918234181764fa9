//! Lists a crate's public API in terms that a change to its private parts leaves alone.

mod listing;
mod release;

use std::error::Error;
use std::{env, fs};

const USAGE: &str = "usage: list-public-api list RUSTDOC_JSON [DEPENDENCY_JSON...]
       list-public-api compare RELEASED_LISTING LISTING";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1));
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["list", files @ ..] if !files.is_empty() => print!("{}", listing::list(files)?),
        ["compare", released, current] => {
            let lost = release::lost(
                &fs::read_to_string(released)?,
                &fs::read_to_string(current)?,
            );
            lost.iter()
                .for_each(|item| eprintln!("gone or changed: {item}"));
            if !lost.is_empty() {
                return Err(format!("the API no longer has all of {released}").into());
            }
        }
        _ => return Err(USAGE.into()),
    }
    Ok(())
}
