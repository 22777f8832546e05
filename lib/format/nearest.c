#include "format/nearest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int least(int a, int b)
{
    return a < b ? a : b;
}

static bool is_alike(char a, char b)
{
    return (a | ' ') == (b | ' ');
}

/* Counts insertions, deletions, changes and swaps of neighbours, but not case.
 * It gives up, with more than `most`, as soon as a row is that far off. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length, int most)
{
    int rows[3][NAME_MAX_BYTES + 1];
    for (int j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int *row = rows[i % 3], *above = rows[(i - 1) % 3], *before = rows[(i + 1) % 3];
        int best = row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            row[j] = least(least(above[j], row[j - 1]) + 1,
                           above[j - 1] + !is_alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && is_alike(a[i - 1], b[j - 2]) && is_alike(a[i - 2], b[j - 1]))
                row[j] = least(row[j], before[j - 2] + 1);
            best = least(best, row[j]);
        }
        if (best > most + 1)
            return best;
    }
    return rows[a_length % 3][b_length];
}

void ot_nearest_offer(struct nearest *nearest, const char *name)
{
    size_t typed = span_length(nearest->typed), length = strlen(name);
    if (typed > NAME_MAX_BYTES || length > NAME_MAX_BYTES)
        return;
    int most = nearest->name ? nearest->distance - 1 : least((int)typed / 2 + 1, 8);
    if (abs((int)typed - (int)length) > most)
        return;
    int distance = edit_distance(nearest->typed.start, (int)typed, name, (int)length, most);
    if (distance <= most) {
        nearest->name = name;
        nearest->distance = distance;
    }
}

const char *ot_nearest_hint(struct nearest *nearest, const char *otherwise)
{
    if (!nearest->name)
        return otherwise;
    snprintf(nearest->hint, sizeof nearest->hint, "did you mean '%s'?", nearest->name);
    return nearest->hint;
}
