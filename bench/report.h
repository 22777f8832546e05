/* Prints the results as Markdown, in the form that docs/performance.md has them. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

/* `columns` is the header, as "Work | µs | × copy". */
void report_table(const char *title, const char *columns);
__attribute__((format(printf, 1, 2))) void report_row(const char *format, ...);

/* These add a cell to the row. A NaN, for what was not measured, leaves it empty. */
__attribute__((format(printf, 1, 2))) void report_text(const char *format, ...);
void report_number(double value);
/* It is bold if it is above its target. The chart has the worst ratio of each goal. */
void report_ratio(double ratio, double target, const char *goal);

void report_end_row(void);
/* Ends the last table, and draws the chart. */
void report_finish(void);
/* Prints "met: " or "missed: " for each goal with that in its name. The GPU kit reads these. */
void report_verdicts(const char *part);

#endif
