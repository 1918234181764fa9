//! Picks the QEMU board for the target, and its memory map.

use std::env;

fn main() {
    let board = match env::var("TARGET").expect("cargo sets TARGET").as_str() {
        "thumbv6m-none-eabi" => "microbit",
        "thumbv7m-none-eabi" | "thumbv7em-none-eabihf" => "mps2",
        "riscv32imc-unknown-none-elf" | "riscv32imac-unknown-none-elf" => "virt",
        other => {
            return println!(
                "cargo::error=no board for {other}: see examples/firmware/toolchain.sh"
            );
        }
    };
    let package = env!("CARGO_MANIFEST_DIR");
    println!(r#"cargo::rustc-check-cfg=cfg(board, values("microbit", "mps2", "virt"))"#);
    println!(r#"cargo::rustc-cfg=board="{board}""#);
    println!("cargo::rustc-link-search={package}/memory/{board}");
    println!("cargo::rerun-if-changed=memory");
}
