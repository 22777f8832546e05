/* Makes this thread's Nth allocation fail, or its Nth call into a driver. */
#ifndef T_FAULTS_INJECTION_H
#define T_FAULTS_INJECTION_H

#include <stdbool.h>
#include <stdint.h>

enum fault_source { HOST_MEMORY, DRIVER };

struct fault {
    enum fault_source source;
    int64_t first;    /* counts from 1 */
    bool stays;       /* all later ones fail too */
    const char *only; /* if set, only driver calls with this in their name count */
};

void inject(struct fault fault);
/* Ends the fault. Gives the name of the first call that failed, or null if none did. */
const char *stop_injecting(void);

/* For drivers.c. Counts a call, and tells whether it is to fail. */
bool must_fail(enum fault_source source, const char *call);
bool fault_stays(void);

/* In drivers.c. The OpenCL objects that the library holds a reference to. */
int64_t driver_objects(void);
/* Called before the first driver fault. */
void intercept_drivers(void);

#endif
