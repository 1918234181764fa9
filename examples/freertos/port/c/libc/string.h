/* For toolchains with no C library. Rust's compiler-builtins defines these. */
#include <stddef.h>

int memcmp(const void *left, const void *right, size_t bytes);
void *memcpy(void *to, const void *from, size_t bytes);
void *memset(void *to, int value, size_t bytes);
size_t strlen(const char *text);
