/* For toolchains with no C library. The kernel includes this header and, with no heap, uses none of it. */
#include <stddef.h>
