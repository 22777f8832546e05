/* Host memory that a command uses, from its enqueue until the host has seen it finish. The host
 * must not change or free a *source*, which the command reads, and must not touch a *target*.
 * Everything here needs the lock, unless it says otherwise. */
#ifndef OT_LAYER_HOST_MEMORY_H
#define OT_LAYER_HOST_MEMORY_H

#include "command.h"

enum follow_up { FOLLOW_UP_NONE, FOLLOW_UP_CALLBACK, FOLLOW_UP_WAIT };

/* Without the lock, and once the lock is safe across a fork. */
void ot_host_start(bool guards_pages);

/* Before the driver gets the command. Gives whether a follow-up may need its event. */
bool ot_host_prepare(const struct command *command, bool blocks);
/* Before it is submitted. `mapped` is the memory that a map will fill, or null. */
void ot_host_watch(struct command *command, const struct use *mapped);
/* Maps for reading may share their memory, which the host may then use once any has finished. */
void ot_host_map_again(const struct use *mapped);
void ot_host_admit(struct command *command);
enum follow_up ot_host_plan_follow_up(struct command *command);
/* Without the lock. Takes over a reference to the command. */
void ot_host_follow_up(enum follow_up follow_up, struct command *command, cl_event event);

/* The host has seen more commands finish. */
void ot_host_see(void);
/* The driver takes the memory back, in the order of its commands. */
void ot_host_forget(const void *start, size_t bytes);
void ot_host_free(const void *start, size_t bytes, call_site site);
/* An OpenCL call, in which nothing traps, reads this argument before it returns. */
void ot_host_load(const void *start, size_t bytes, call_site site);
/* The driver now has host memory that it may touch at any time. */
void ot_host_share_with_driver(void);

#endif
