/* What a program does to memory and to stream order, found with no device. */
#ifndef OT_FORMAT_SURVEY_H
#define OT_FORMAT_SURVEY_H

#include "check/actions.h"
#include "core/indices.h"
#include "format/program.h"
#include "order/region.h"

struct buffer {
    uint32_t label; /* in the program's strings */
    uint32_t last_action, access_count;
    int64_t bytes;
    struct compact_shape shape;
    bool starts_unwritten;
    bool has_unknown_size;
};

struct survey {
    struct program *program;
    ARRAY(struct action) actions; /* each one's region is a place in `regions` */
    ARRAY(struct buffer) buffers;
    ARRAY(uint32_t) queues; /* their names */
    ARRAY(uint32_t) events; /* their names; NO_INDEX for the start of a parallel scope */
    ARRAY(int64_t) regions;
    bool has_wide_actions;
};

/* Fails at the first call that the library refuses. Release the survey even then. */
bool ot_survey_program(struct survey *survey, struct program *program);
void ot_survey_release(struct survey *survey);
void ot_action_region(const struct survey *survey, const struct action *action,
                      struct region *region);

/* What a region takes in the pool. */
static inline uint32_t region_words(const struct region *region)
{
    return 3 + 2 * (uint32_t)region->rank;
}

static inline struct action_list actions_of(const struct survey *survey)
{
    return (struct action_list){survey->actions.items, survey->actions.count, survey->queues.count,
                                survey->events.count, survey->program->statements.count};
}

static inline const struct statement *statement_of(const struct survey *survey,
                                                   const struct action *action)
{
    return &survey->program->statements.items[action->statement];
}

static inline const char *queue_name(const struct survey *survey, uint32_t queue)
{
    return name_text(survey->program, survey->queues.items[queue]);
}

#endif
