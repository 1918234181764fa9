/* Include this at the end of a FreeRTOSConfig.h that sets configUSE_TICKLESS_IDLE to 1.
 *
 * The kernel lets the interrupt that ends a sleep run before it has corrected the tick count, so a
 * deadline set there would count from the start of the sleep. These hooks keep every handler that
 * may call the kernel waiting until the count is right. More urgent ones run at once, as before. */
#ifndef MILLPOND_TICKLESS_H
#define MILLPOND_TICKLESS_H

#include <stdint.h>

#if !defined(__ARM_ARCH_ISA_THUMB) || __ARM_ARCH_ISA_THUMB < 2
#error "Millpond's hooks for configUSE_TICKLESS_IDLE need BASEPRI: a Cortex-M3 or later"
#endif
#if defined(configPOST_SLEEP_PROCESSING) || defined(portSUPPRESS_TICKS_AND_SLEEP)
#error "Millpond defines portSUPPRESS_TICKS_AND_SLEEP and configPOST_SLEEP_PROCESSING: rename yours to configMILLPOND_POST_SLEEP_PROCESSING"
#endif
#ifndef configMILLPOND_POST_SLEEP_PROCESSING
#define configMILLPOND_POST_SLEEP_PROCESSING(ticks)
#endif

void vPortSuppressTicksAndSleep(uint32_t ticks);
void millpond_sleep(uint32_t ticks);
void millpond_hold_handlers(void);

#define portSUPPRESS_TICKS_AND_SLEEP(ticks) millpond_sleep(ticks)
#define configPOST_SLEEP_PROCESSING(ticks)           \
    do {                                             \
        configMILLPOND_POST_SLEEP_PROCESSING(ticks); \
        millpond_hold_handlers();                    \
    } while (0)
#define configMILLPOND_HANDLERS_SEE_STEPPED_TICKS 1

#endif
