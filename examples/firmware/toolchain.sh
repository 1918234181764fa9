# Sourced by the scripts that build for a bare-metal target. Expects `set -euo pipefail`.

firmware=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

fail() {
  echo "error: $*" >&2
  exit 2
}

# Sets the emulator, its board, the C compiler, and the Debian packages that hold them.
select_board() {
  qemu=qemu-system-arm qemu_package=qemu-system-arm
  gcc=arm-none-eabi-gcc gcc_package=gcc-arm-none-eabi
  case $1 in
  thumbv6m-none-eabi) board=(-M microbit) ;;
  thumbv7m-none-eabi) board=(-M mps2-an385) ;;
  thumbv7em-none-eabihf) board=(-M mps2-an386) ;;
  riscv32imc-unknown-none-elf)
    board=(-M virt -bios none -rtc clock=vm)
    qemu=qemu-system-riscv32 qemu_package=qemu-system-misc
    gcc=riscv64-unknown-elf-gcc gcc_package=gcc-riscv64-unknown-elf
    ;;
  riscv32imac-unknown-none-elf)
    # Each hart is a thread of the host, so time is the host's too.
    board=(-M virt -bios none -rtc clock=vm -smp 4 -accel tcg,thread=multi)
    qemu=qemu-system-riscv32 qemu_package=qemu-system-misc gcc=
    ;;
  *) fail "no board for '$1': choose thumbv6m, thumbv7m, thumbv7em or riscv32imc" ;;
  esac
}

# Prints the full name of a target that may have been given by its first part.
full_target() {
  case $1 in
  thumbv6m | thumbv7m) echo "$1-none-eabi" ;;
  thumbv7em) echo "$1-none-eabihf" ;;
  riscv32imc | riscv32imac) echo "$1-unknown-none-elf" ;;
  *) echo "$1" ;;
  esac
}

# Prints the packages that the selected board needs and this machine lacks.
missing_packages() {
  command -v "$qemu" >/dev/null || echo "$qemu_package"
  [ -z "$gcc" ] || command -v "$gcc" >/dev/null || echo "$gcc_package"
}

# Prints the packages that bindgen needs, for the `rt` crate, and this machine lacks.
missing_clang_packages() {
  compgen -G '/usr/lib/*/libclang-[0-9]*.so*' >/dev/null || echo libclang1-14
  clang_headers >/dev/null || echo libclang-common-14-dev
}

clang_headers() {
  compgen -G '/usr/lib/llvm-*/lib/clang/*/include/stdatomic.h' | tail -n 1 | xargs -r dirname
}

# What the `rt` crate needs to compile its kernel for the Cortex-M3.
export_rt_settings() {
  export BINDGEN_EXTRA_CLANG_ARGS=${BINDGEN_EXTRA_CLANG_ARGS:-"-isystem $(clang_headers)"}
  export RT_CFLAGS="-mcpu=cortex-m3 -mthumb -ffreestanding -I $firmware/../freertos/port/c/libc"
}

# Makes `cargo --target $1` work: through rustup, or else with a sysroot built from source.
prepare_rust_target() {
  local sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/millpond/sysroot
  [ -d "$(rustc --print sysroot)/lib/rustlib/$1" ] && return
  # A sysroot is of use only to the compiler that built it.
  if [ -d "$sysroot" ] && ! compgen -G "$sysroot/conda-meta/rust-src-$(rustc -V | cut -d' ' -f2)-*" >/dev/null; then
    rm -rf "$sysroot"
  fi
  if [ ! -d "$sysroot/lib/rustlib/$1" ]; then
    timeout 120 rustup target add "$1" && return
    command -v micromamba >/dev/null ||
      fail "rustup could not add $1, and building it from source needs micromamba"
    echo "Building $1 from source in $sysroot" >&2
    "$firmware/../../.ci/build-sysroot" "$sysroot" "$1"
  fi
  local name=${1^^}
  export "CARGO_TARGET_${name//-/_}_RUSTFLAGS=--sysroot=$sysroot"
}

# Selects the target that `build` and `emulate` use, and checks that its tools are there.
prepare() {
  target=$(full_target "$1")
  select_board "$target"
  local missing
  missing=$(missing_packages | xargs)
  [ -z "$missing" ] || fail "missing system packages; on Debian: apt-get install $missing"
  prepare_rust_target "$target"
  cd "$firmware"
  images=${CARGO_TARGET_DIR:-target}/$target/release
}

# build PACKAGE IMAGE [CARGO FLAG...]
build() {
  cargo build --quiet --locked --release --target "$target" --package "$1" --bin "${@:2}"
}

# emulate IMAGE [SHIFT]: with SHIFT, an instruction takes 2^SHIFT ns, so a run repeats exactly.
emulate() {
  local status=0 limit=${TIME_LIMIT:-120}
  timeout --foreground "$limit" "$qemu" "${board[@]}" -kernel "$images/$1" \
    -nic none -display none -monitor none -serial none \
    -semihosting-config enable=on,target=native ${2:+-icount "shift=$2,sleep=off"} \
    2> >(grep -v 'nic .* has no peer' >&2) || status=$?
  [ "$status" != 124 ] || echo "error: $1 was still running after $limit s" >&2
  return "$status"
}
