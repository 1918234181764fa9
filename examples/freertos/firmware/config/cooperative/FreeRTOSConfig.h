#include "../FreeRTOSConfig.h"
#undef configUSE_PREEMPTION
#define configUSE_PREEMPTION 0
