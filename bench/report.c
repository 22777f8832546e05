#include "report.h"

#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { MAX_GOALS = 64, TARGET_WIDTH = 20, LONGEST_BAR = 2 * TARGET_WIDTH };

static struct goal {
    char name[64];
    double worst, target;
} goals[MAX_GOALS];
static int goal_count;
static bool row_is_open;

void report_end_row(void)
{
    if (row_is_open)
        putchar('\n');
    row_is_open = false;
}

void report_table(const char *title, const char *columns)
{
    report_end_row();
    printf("\n### %s\n\n| %s |\n|---|", title, columns);
    for (const char *bar = strchr(columns, '|'); bar; bar = strchr(bar + 1, '|'))
        fputs("--:|", stdout);
    putchar('\n');
}

static __attribute__((format(printf, 1, 0))) void print_cell(const char *format, va_list arguments)
{
    putchar(' ');
    vprintf(format, arguments);
    fputs(" |", stdout);
}

void report_row(const char *format, ...)
{
    report_end_row();
    row_is_open = true;
    putchar('|');
    va_list arguments;
    va_start(arguments, format);
    print_cell(format, arguments);
    va_end(arguments);
}

void report_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_cell(format, arguments);
    va_end(arguments);
}

static int decimals(double value)
{
    return value >= 100 ? 0 : value >= 10 ? 1 : value >= 0.1 ? 2 : 3;
}

void report_number(double value)
{
    if (isnan(value))
        fputs(" |", stdout);
    else
        report_text("%.*f", decimals(value), value);
}

void report_ratio(double ratio, double target, const char *goal)
{
    if (ratio > target)
        report_text("**%.*f**", decimals(ratio), ratio);
    else
        report_number(ratio);
    int at = 0;
    while (at < goal_count && strcmp(goals[at].name, goal) != 0)
        at++;
    if (isnan(ratio) || at == MAX_GOALS)
        return;
    if (at == goal_count) {
        goals[goal_count++] = (struct goal){.worst = ratio, .target = target};
        snprintf(goals[at].name, sizeof goals[at].name, "%s", goal);
    }
    goals[at].worst = fmax(goals[at].worst, ratio);
}

void report_finish(void)
{
    report_end_row();
    if (!goal_count)
        return;
    printf("\n### Against the targets\n\n```text\n%-39s %6s %6s %*s\n", "the worst ratio of", "is",
           "target", TARGET_WIDTH + 4, "target");
    for (const struct goal *goal = goals; goal < goals + goal_count; goal++) {
        int length = (int)fmin(ceil(goal->worst / goal->target * TARGET_WIDTH), LONGEST_BAR);
        printf("%-39s %6.*f %6g ", goal->name, decimals(goal->worst), goal->worst, goal->target);
        for (int i = 0; i < length || i < TARGET_WIDTH; i++)
            printf("%c%s", i < length ? '#' : ' ', i + 1 == TARGET_WIDTH ? "|" : "");
        putchar('\n');
    }
    puts("```");
}

void report_verdicts(const char *part)
{
    for (const struct goal *goal = goals; goal < goals + goal_count; goal++)
        if (strstr(goal->name, part))
            printf("%s: %s is %.3f; the target is %g\n",
                   goal->worst <= goal->target ? "met" : "missed", goal->name, goal->worst,
                   goal->target);
}
