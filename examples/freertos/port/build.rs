//! Compiles the C side of the port and, with `build-kernel`, the kernel itself.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    if let Err(cause) = build() {
        println!("cargo::error={cause}");
    }
}

fn build() -> Result<(), String> {
    let target = env::var("TARGET").expect("cargo sets TARGET");
    let config = directory("FREERTOS_CONFIG_DIR", "FreeRTOSConfig.h", None)?;
    let needs_sources =
        cfg!(feature = "build-kernel") && env::var_os("FREERTOS_KERNEL_DIR").is_none();
    let fetched = needs_sources.then(fetch_kernel).transpose()?;
    let kernel = directory("FREERTOS_KERNEL_DIR", "tasks.c", fetched)?;
    let usual_port = usual_port(&target).map(|name| kernel.join("portable/GCC").join(name));
    let port = directory("FREERTOS_PORT_DIR", "portmacro.h", usual_port)?;

    let mut build = cc::Build::new();
    build
        .includes([&config, &kernel.join("include"), &port])
        .include("c/include")
        .flag("-ffreestanding")
        // Last on the search path, so a real C library wins.
        .flag("-idirafter")
        .flag("c/libc")
        .file("c/shim.c");
    if target.starts_with("thumbv6m") {
        // GCC's Thumb-1 jump tables call into libgcc, which Rust does not link.
        build.flag("-fno-jump-tables");
    }
    if target.starts_with("riscv32") {
        let isa = target.split('-').next().unwrap_or_default();
        build.flag(format!("-march={}_zicsr", isa.replace("riscv", "rv")));
        // Searched after the configuration, where a chip can put a header of its own.
        build.include(port.join("chip_specific_extensions/RISCV_MTIME_CLINT_no_extensions"));
    }
    if cfg!(feature = "build-kernel") {
        build.include(&kernel).file("c/tasks_and_additions.c");
        build.files(["list.c", "queue.c"].map(|file| kernel.join(file)));
        let port_files = ["port.c", "portasm.c", "portASM.S"].map(|file| port.join(file));
        build.files(port_files.iter().filter(|file| file.exists()));
    }
    println!("cargo::rerun-if-changed=c");
    build
        .try_compile("millpond_freertos")
        .map_err(|error| error.to_string())
}

/// The directory that `variable` names, or else `default`. It must hold `file`.
fn directory(variable: &str, file: &str, default: Option<PathBuf>) -> Result<PathBuf, String> {
    println!("cargo::rerun-if-env-changed={variable}");
    let advice = format!("set {variable} to the absolute path of the directory that holds {file}");
    let chosen = env::var_os(variable).map(PathBuf::from).or(default);
    let directory = chosen.ok_or(&advice)?;
    if !directory.join(file).is_file() {
        return Err(format!("no {file} in {}: {advice}", directory.display()));
    }
    println!("cargo::rerun-if-changed={}", directory.display());
    Ok(directory)
}

/// Has cargo fetch the crate that `kernel/Cargo.toml` names, and finds the kernel's sources in it.
fn fetch_kernel() -> Result<PathBuf, String> {
    let failed = |cause: &str| {
        let cause = cause.replace('\n', " ");
        format!("could not fetch the kernel, so set FREERTOS_KERNEL_DIR to a copy of it: {cause}")
    };
    let output = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
        .args(["metadata", "--quiet", "--locked", "--format-version=1"])
        .arg("--manifest-path=kernel/Cargo.toml")
        .output()
        .map_err(|error| failed(&error.to_string()))?;
    String::from_utf8_lossy(&output.stdout)
        .split(r#""manifest_path":""#)
        .filter_map(|rest| Some(rest.split_once('"')?.0.replace(r"\\", r"\")))
        .map(|manifest| Path::new(&manifest).with_file_name("FreeRTOS-Kernel"))
        .find(|kernel| kernel.is_dir())
        .ok_or_else(|| failed(&String::from_utf8_lossy(&output.stderr)))
}

fn usual_port(target: &str) -> Option<&'static str> {
    match target {
        "thumbv6m-none-eabi" => Some("ARM_CM0"),
        "thumbv7m-none-eabi" | "thumbv7em-none-eabi" => Some("ARM_CM3"),
        "thumbv7em-none-eabihf" => Some("ARM_CM4F"),
        _ => target.starts_with("riscv32").then_some("RISC-V"),
    }
}
