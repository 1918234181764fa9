/* If your own build compiles the kernel, set configINCLUDE_FREERTOS_TASK_C_ADDITIONS_H to 1 and include
 * this from your freertos_tasks_c_additions.h.
 *
 * While a task has suspended the scheduler, the tick count stands still and the kernel keeps the ticks in
 * a private variable. Without them, a delay that a handler sets meanwhile would end that much early. */
#ifndef MILLPOND_PENDED_TICKS_H
#define MILLPOND_PENDED_TICKS_H

TickType_t millpond_pended_ticks(void) {
    return xPendedTicks;
}

#endif
