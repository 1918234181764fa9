/* What the kernel needs beyond cortex-m-rt's script. */
SVCall = rt_svcall_handler;
PendSV = rt_pendsv_handler;

SECTIONS {
  .init_array : ALIGN(4) {
    __init_array_start = .;
    KEEP(*(.init_array*));
    __init_array_end = .;
  } > FLASH
} INSERT AFTER .rodata;

SECTIONS {
  .priv_data : ALIGN(8) { *(.priv_data*); . = ALIGN(4); } > RAM AT > FLASH
} INSERT AFTER .data;

SECTIONS {
  .priv_bss (NOLOAD) : ALIGN(8) { *(.priv_bss*); *(.stack*); . = ALIGN(4); } > RAM
} INSERT AFTER .bss;
