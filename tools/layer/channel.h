/* How the command and the layer talk: settings go down in the environment, and results come back
 * as files in a private folder, each whole as soon as it is known, however the process ends. */
#ifndef OT_LAYER_CHANNEL_H
#define OT_LAYER_CHANNEL_H

#define CHANNEL_FOLDER "OPTRACE_LAYER_FOLDER"
#define CHANNEL_REPAIR "OPTRACE_LAYER_REPAIR"
#define CHANNEL_LIST_ALL "OPTRACE_LAYER_LIST_ALL"
#define CHANNEL_NO_GUARD "OPTRACE_LAYER_NO_GUARD"
#define CHANNEL_RECORDING "OPTRACE_LAYER_RECORDING"
#define CHANNEL_TIMELINE "OPTRACE_LAYER_TIMELINE"

/* The user sets this one. */
#define CHANNEL_ACCEPT_UNGUARDED "OPTRACE_LAYER_ACCEPT_UNGUARDED"

/* A file for the layer: three words for each rule, each of which ends with a NUL. */
#define CHANNEL_SUPPRESSIONS "suppressions"

/* A file's name is one of these and a number, which counts from 1 over all the processes. */
#define CHANNEL_LOADED "loaded"   /* its id; one for each process that loaded the layer */
#define CHANNEL_WORKER "worker"   /* empty; one for each process that made a queue */
#define CHANNEL_FINDING "finding" /* a uint64_t count, then a JSON object */
#define CHANNEL_NOTE "note"       /* a line of text */
#define CHANNEL_FAILURE "failure" /* likewise; some of what was asked for is missing */
#define CHANNEL_GAP "gap"         /* likewise; a check is missing, but the files are whole */
#define CHANNEL_SUMMARY "summary" /* of a timeline that has been written */

#endif
