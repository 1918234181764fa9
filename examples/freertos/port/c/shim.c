/* The kernel's macros and configuration, as symbols that Rust can link to. See src/kernel.rs. */

#include <stdbool.h>

#include "FreeRTOS.h"
#include "task.h"

/* The task notification that serves as the wake token. Nothing else may use it. */
#ifndef configMILLPOND_NOTIFY_INDEX
#define configMILLPOND_NOTIFY_INDEX (configTASK_NOTIFICATION_ARRAY_ENTRIES - 1)
#endif

_Static_assert(configUSE_TASK_NOTIFICATIONS, "Millpond needs configUSE_TASK_NOTIFICATIONS");
_Static_assert(configMILLPOND_NOTIFY_INDEX > 0 &&
                   configMILLPOND_NOTIFY_INDEX < configTASK_NOTIFICATION_ARRAY_ENTRIES,
               "Millpond needs a notification index of its own, and the kernel uses index 0: "
               "set configTASK_NOTIFICATION_ARRAY_ENTRIES to 2 or more");
_Static_assert(configSUPPORT_STATIC_ALLOCATION, "Millpond needs configSUPPORT_STATIC_ALLOCATION");
_Static_assert(INCLUDE_vTaskDelay, "Millpond needs INCLUDE_vTaskDelay");
_Static_assert(INCLUDE_vTaskPrioritySet, "Millpond needs INCLUDE_vTaskPrioritySet");
_Static_assert(INCLUDE_vTaskSuspend, "Millpond needs INCLUDE_vTaskSuspend, to wait with no timeout");
_Static_assert(INCLUDE_xTaskGetCurrentTaskHandle, "Millpond needs INCLUDE_xTaskGetCurrentTaskHandle");
_Static_assert(INCLUDE_xTaskGetSchedulerState, "Millpond needs INCLUDE_xTaskGetSchedulerState");
_Static_assert(sizeof(TickType_t) == 4, "Millpond needs 32-bit ticks: set configTICK_TYPE_WIDTH_IN_BITS");
#if defined(configNUMBER_OF_CORES) && configNUMBER_OF_CORES > 1
#error "Millpond's port is for one core: configNUMBER_OF_CORES must be 1"
#endif
#if portUSING_MPU_WRAPPERS
#error "Millpond cannot use an MPU port (portUSING_MPU_WRAPPERS, configENABLE_MPU): its workers would be unprivileged, and could not mask interrupts"
#endif
#if defined(__riscv_flen)
#error "Millpond cannot use RISC-V with an FPU: the kernel's port does not save its registers when it switches tasks"
#endif
#if configUSE_TICKLESS_IDLE && !configMILLPOND_HANDLERS_SEE_STEPPED_TICKS
#error "Under configUSE_TICKLESS_IDLE a handler reads a stale tick count: include millpond_tickless.h at the end of FreeRTOSConfig.h"
#endif

const uint32_t MILLPOND_TICKS_PER_SECOND = configTICK_RATE_HZ;
const uint32_t MILLPOND_NANOS_PER_TICK = 1000000000 / configTICK_RATE_HZ;
const uint32_t MILLPOND_PRIORITIES = configMAX_PRIORITIES;
const size_t MILLPOND_SMALLEST_TASK =
    sizeof(StaticTask_t) + configMINIMAL_STACK_SIZE * sizeof(StackType_t);

static inline bool in_interrupt(void) {
#if defined(configMILLPOND_IN_INTERRUPT)
    return configMILLPOND_IN_INTERRUPT();
#elif defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
    uint32_t exception;
    __asm volatile("mrs %0, ipsr" : "=r"(exception));
    return exception != 0;
#elif defined(__riscv) && defined(configISR_STACK_SIZE_WORDS)
    /* No register says so, but the kernel gives handlers a stack of their own. */
    extern const StackType_t xISRStackTop;
    StackType_t sp;
    __asm volatile("mv %0, sp" : "=r"(sp));
    return xISRStackTop - sp <= configISR_STACK_SIZE_WORDS * sizeof(StackType_t);
#else
#error "Define configMILLPOND_IN_INTERRUPT() or, on RISC-V, configISR_STACK_SIZE_WORDS"
#endif
}

/* The control block goes at the top of `memory`, so the stack grows away from it. */
TaskHandle_t millpond_create(TaskFunction_t body, void *argument, const char *name,
                             uint32_t priority, uint8_t *memory, size_t bytes) {
    size_t stack_bytes = (bytes - sizeof(StaticTask_t)) & ~(_Alignof(StaticTask_t) - 1);
    return xTaskCreateStatic(body, name, stack_bytes / sizeof(StackType_t), argument, priority,
                             (StackType_t *)memory, (StaticTask_t *)(memory + stack_bytes));
}

TaskHandle_t millpond_current(void) {
    /* In both cases the kernel would name some other task. */
    if (in_interrupt() || xTaskGetSchedulerState() == taskSCHEDULER_NOT_STARTED) {
        return NULL;
    }
    return xTaskGetCurrentTaskHandle();
}

void millpond_take(uint32_t ticks) {
    ulTaskNotifyTakeIndexed(configMILLPOND_NOTIFY_INDEX, pdTRUE, ticks);
}

void millpond_give(TaskHandle_t task) {
    if (in_interrupt()) {
        BaseType_t more_urgent = pdFALSE;
        vTaskNotifyGiveIndexedFromISR(task, configMILLPOND_NOTIFY_INDEX, &more_urgent);
        portYIELD_FROM_ISR(configUSE_PREEMPTION && more_urgent);
    } else {
        xTaskNotifyGiveIndexed(task, configMILLPOND_NOTIFY_INDEX);
    }
}

/* For a kernel that is built elsewhere, and does not include millpond_pended_ticks.h. */
__attribute__((weak)) TickType_t millpond_pended_ticks(void) {
    return 0;
}

/* The kernel counts wraps for its own timeouts, so none is missed however rarely this is called.
 * The public vTaskSetTimeOutState is the same call in a critical section that handlers cannot use. */
uint64_t millpond_ticks(void) {
    TimeOut_t now;
    vTaskInternalSetTimeOutState(&now);
    uint64_t counted = (uint64_t)(uint32_t)now.xOverflowCount << 32 | now.xTimeOnEntering;
    return counted + millpond_pended_ticks();
}

#if configUSE_TICKLESS_IDLE && defined(MILLPOND_TICKLESS_H)
static bool holds_handlers;

void millpond_hold_handlers(void) {
    taskENTER_CRITICAL();
    holds_handlers = true;
}

/* The kernel may decide not to sleep after all, and then calls no hook. */
void millpond_sleep(uint32_t ticks) {
    vPortSuppressTicksAndSleep(ticks);
    if (holds_handlers) {
        holds_handlers = false;
        taskEXIT_CRITICAL();
    }
}
#endif
