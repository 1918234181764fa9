#define configUSE_TICKLESS_IDLE 1
#include "../FreeRTOSConfig.h"
#include "millpond_tickless.h"
