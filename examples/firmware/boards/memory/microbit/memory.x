MEMORY {
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM   : ORIGIN = 0x20000000, LENGTH = 16K
}

/* Start-up and interrupt handlers share what the statics leave. */
ASSERT(_stack_start - __sheap >= 1K, "less than 1 KiB is left for the interrupt stack");
