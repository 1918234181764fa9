//! Cargo shows a `links` crate's metadata to its direct dependents alone, so pass it on.

fn main() {
    let kernel = std::env::var("DEP_FREERTOS_KERNEL").expect("freertos-next exports this path");
    println!("cargo::rustc-env=KERNEL_DIR={kernel}");
    println!("cargo::rerun-if-changed=build.rs");
}
