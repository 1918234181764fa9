//! Refuses the kernel setting that the port cannot honour, and places the kernel's sections.

fn main() {
    let flags = std::env::var("RT_CFLAGS").unwrap_or_default();
    let enables_mpu = |flag: &str| {
        flag.strip_prefix("-DRT_MPU_TASK_REGIONS_ENABLE")
            .is_some_and(|value| value != "=0")
    };
    if flags.split(' ').any(enables_mpu) {
        println!(
            "cargo::error=Millpond cannot use RT_MPU_TASK_REGIONS_ENABLE: \
             an unprivileged task cannot mask interrupts"
        );
    }
    println!("cargo::rerun-if-env-changed=RT_CFLAGS");
    println!("cargo::rerun-if-changed=kernel.x");
    let package = env!("CARGO_MANIFEST_DIR");
    println!("cargo::rustc-link-arg-bins=-T{package}/kernel.x");
}
