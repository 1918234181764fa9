#ifndef FREERTOS_CONFIG_H
#define FREERTOS_CONFIG_H

/* What the port needs. */
#define configSUPPORT_STATIC_ALLOCATION 1
#define configUSE_TASK_NOTIFICATIONS 1
#define configTASK_NOTIFICATION_ARRAY_ENTRIES 2
#define configTICK_TYPE_WIDTH_IN_BITS TICK_TYPE_WIDTH_32_BITS
#define INCLUDE_vTaskDelay 1
#define INCLUDE_vTaskPrioritySet 1
#define INCLUDE_vTaskSuspend 1
#define INCLUDE_xTaskGetCurrentTaskHandle 1
#define INCLUDE_xTaskGetSchedulerState 1

/* What this firmware chooses. */
#define configSUPPORT_DYNAMIC_ALLOCATION 0
#define configKERNEL_PROVIDED_STATIC_MEMORY 1
#define configUSE_PREEMPTION 1
#define configUSE_IDLE_HOOK 0
#define configUSE_TICK_HOOK 0
#define configMAX_PRIORITIES 6
#define configMINIMAL_STACK_SIZE 64
#define configTICK_RATE_HZ 1000
#define configCHECK_FOR_STACK_OVERFLOW 2
#define INCLUDE_eTaskGetState 1
#define INCLUDE_vTaskDelete 1

/* The tick count wraps 50 ms after the start, instead of 49 days. */
#define configINITIAL_TICK_COUNT (0xffffffffu - 49)

void firmware_assertion_failed(unsigned line);
#define configASSERT(holds) do { if (!(holds)) firmware_assertion_failed(__LINE__); } while (0)

#if defined(__riscv) /* virt */
#define configCPU_CLOCK_HZ 10000000
#define configMTIME_BASE_ADDRESS 0x0200bff8
#define configMTIMECMP_BASE_ADDRESS 0x02004000
#define configISR_STACK_SIZE_WORDS 256

/* The kernel's handlers take the names in cortex-m-rt's vector table. */
#elif defined(__ARM_ARCH_6M__) /* micro:bit */
#define configCPU_CLOCK_HZ 16000000
#define configENABLE_MPU 0
#define SVC_Handler SVCall
#define PendSV_Handler PendSV
#define SysTick_Handler SysTick

#else /* MPS2 */
#define configCPU_CLOCK_HZ 25000000
#define configMAX_SYSCALL_INTERRUPT_PRIORITY 0x40
#define vPortSVCHandler SVCall
#define xPortPendSVHandler PendSV
#define xPortSysTickHandler SysTick
#endif

#endif
