/* The program of the fault sweeps, in scenes that each run in an arena of their own. A sweep runs
 * its scene once for each of the scene's calls, so several short ones cost less than one long. */
#ifndef T_FAULTS_SCENES_H
#define T_FAULTS_SCENES_H

#include <stdbool.h>

struct scene {
    const char *name;
    /* True if its results are right. They need not be if it leaves an error. */
    bool (*play)(void);
    /* Optional. Looks at what outlives the scene, once an error has been cleared. */
    bool (*leaves_things_right)(void);
};

/* A null name ends it. The first is the least that a new process can do. */
extern const struct scene scenes[];
/* Opens the device, and makes what the scenes after the first need, with no faults. */
void prepare_scenes(void);

/* Of the current back end. It is set before the scenes. */
extern bool has_second_device;

#endif
