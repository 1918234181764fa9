/* The kernel's tasks.c, with what the port needs from inside it. */

#include "tasks.c"

#include "millpond_pended_ticks.h"
