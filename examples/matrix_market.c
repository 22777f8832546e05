#include "matrix_market.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_WORDS = 5, LONGEST_LINE = 1024 }; /* the format's limit, which comments may pass */

struct reader {
    const char *path;
    FILE *file;
    long line;
    char text[LONGEST_LINE + 1], *words[MAX_WORDS + 1];
    int word_count;
    bool has_failed, is_array, is_pattern;
    int mirror; /* the factor for the other triangle, or 0 if the file has both */
    int64_t room;
    struct entries *entries;
};

static bool fail(struct reader *reader, const char *message)
{
    if (!reader->has_failed)
        fprintf(stderr, "%s:%ld: %s\n", reader->path, reader->line, message);
    reader->has_failed = true;
    return false;
}

/* Splits the next line into words. False at the end of the file, and after a failure. */
static bool read_line(struct reader *reader)
{
    size_t length = 0;
    int byte;
    reader->line++;
    while ((byte = getc(reader->file)) != EOF && byte != '\n') {
        if (byte == '\0')
            return fail(reader, "this is no plain text; unpack the file if it is compressed");
        if (length < LONGEST_LINE)
            reader->text[length++] = (char)byte;
        else if (reader->text[0] != '%' && !isspace(byte))
            return fail(reader, "the line is longer than 1024 characters");
    }
    if (ferror(reader->file))
        return fail(reader, strerror(errno));
    reader->text[length] = '\0';
    reader->word_count = 0;
    for (char *word = strtok(reader->text, " \t\r"); word && reader->word_count <= MAX_WORDS;
         word = strtok(NULL, " \t\r"))
        reader->words[reader->word_count++] = word;
    return byte != EOF || length;
}

static bool read_data_line(struct reader *reader)
{
    while (read_line(reader))
        if (reader->word_count && reader->words[0][0] != '%')
            return true;
    return false;
}

static bool word_is(const struct reader *reader, int position, const char *word)
{
    return strcasecmp(reader->words[position], word) == 0;
}

static bool read_banner(struct reader *reader)
{
    if (!read_line(reader) || reader->word_count != MAX_WORDS || !word_is(reader, 1, "matrix") ||
        !(word_is(reader, 0, "%%MatrixMarket") || word_is(reader, 0, "\uFEFF%%MatrixMarket")))
        return fail(reader, "expected a line like '%%MatrixMarket matrix coordinate real general'");
    reader->is_array = word_is(reader, 2, "array");
    reader->is_pattern = !reader->is_array && word_is(reader, 3, "pattern");
    reader->mirror = word_is(reader, 4, "symmetric") - word_is(reader, 4, "skew-symmetric");
    if (!reader->is_array && !word_is(reader, 2, "coordinate"))
        return fail(reader, "the format must be coordinate or array");
    if (!reader->is_pattern && !word_is(reader, 3, "real") && !word_is(reader, 3, "integer") &&
        !word_is(reader, 3, "double") && !word_is(reader, 3, "unsigned-integer")) /* SciPy's */
        return fail(reader, "the field must be real, integer or, for coordinates, pattern");
    return reader->mirror || word_is(reader, 4, "general") ||
           fail(reader, "the symmetry must be general, symmetric or skew-symmetric");
}

/* -1 unless the word is a whole number from 0 to `most`. */
static int64_t whole_number(const struct reader *reader, int position, int64_t most)
{
    char *end;
    long long number = strtoll(reader->words[position], &end, 10);
    return !*end && number >= 0 && number <= most ? number : -1;
}

/* Gives the number of lines with entries, or -1. */
static int64_t read_sizes(struct reader *reader)
{
    struct entries *entries = reader->entries;
    if (!read_data_line(reader) || reader->word_count != (reader->is_array ? 2 : 3)) {
        fail(reader, reader->is_array ? "expected the numbers of rows and columns"
                                      : "expected the numbers of rows, columns and entries");
        return -1;
    }
    int64_t rows = entries->row_count = (int32_t)whole_number(reader, 0, INT32_MAX - 1);
    int64_t columns = entries->column_count = (int32_t)whole_number(reader, 1, INT32_MAX - 1);
    int64_t lines = !reader->is_array ? whole_number(reader, 2, INT32_MAX - 1)
                    : reader->mirror  ? rows * (rows + reader->mirror) / 2
                                      : rows * columns;
    if (rows < 0 || columns < 0 || lines < 0)
        fail(reader, "each size must be a whole number from 0 to 2147483646");
    else if (reader->mirror && rows != columns)
        fail(reader, "a matrix with a symmetry must be square");
    return reader->has_failed ? -1 : lines;
}

/* The arrays grow with what the file really holds, whatever its header claims. */
static bool add_entry(struct reader *reader, int64_t row, int64_t column, double value)
{
    struct entries *entries = reader->entries;
    if (entries->count == reader->room) {
        size_t room = (size_t)(reader->room = 2 * reader->room + 1024);
        int32_t *rows = realloc(entries->rows, room * sizeof *rows);
        entries->rows = rows ? rows : entries->rows;
        int32_t *columns = realloc(entries->columns, room * sizeof *columns);
        entries->columns = columns ? columns : entries->columns;
        double *values = realloc(entries->values, room * sizeof *values);
        entries->values = values ? values : entries->values;
        if (!rows || !columns || !values)
            return fail(reader, "out of memory");
    }
    entries->rows[entries->count] = (int32_t)row;
    entries->columns[entries->count] = (int32_t)column;
    entries->values[entries->count++] = value;
    return true;
}

/* An array's line has only the value, for the place that is given. */
static bool read_entry(struct reader *reader, int64_t row, int64_t column)
{
    int words = reader->is_array ? 1 : reader->is_pattern ? 2 : 3;
    if (!read_data_line(reader))
        return fail(reader, "the file ends before its last entry");
    if (reader->word_count != words)
        return fail(reader, (const char *[]){"expected one value", "expected a row and a column",
                                             "expected a row, a column and a value"}[words - 1]);
    if (!reader->is_array) {
        row = whole_number(reader, 0, reader->entries->row_count) - 1;
        column = whole_number(reader, 1, reader->entries->column_count) - 1;
    }
    if (row < 0 || column < 0)
        return fail(reader, "the row and the column must count from 1 to the matrix's size");
    char *end = NULL;
    double value = reader->is_pattern ? 1 : strtod(reader->words[words - 1], &end);
    if ((end && *end) || !isfinite(value))
        return fail(reader, "the value is no finite number");
    return add_entry(reader, row, column, value) &&
           (!reader->mirror || row == column ||
            /* NOLINTNEXTLINE(readability-suspicious-call-argument): the mirror image */
            add_entry(reader, column, row, reader->mirror * value));
}

/* An array lists its columns in turn; with a symmetry, only their parts in the lower triangle. */
static bool read_entries(struct reader *reader)
{
    int64_t lines = read_sizes(reader), row = reader->mirror < 0, column = 0;
    for (int64_t i = 0; i < lines && read_entry(reader, row, column); i++) {
        if (++row < reader->entries->row_count)
            continue;
        column++;
        row = reader->mirror ? column + (reader->mirror < 0) : 0;
    }
    if (!reader->has_failed && read_data_line(reader))
        fail(reader, "there are more entries than the header says");
    return !reader->has_failed;
}

bool read_matrix_market(const char *path, struct entries *entries)
{
    *entries = (struct entries){0};
    struct reader reader = {.path = path, .file = fopen(path, "r"), .entries = entries};
    if (!reader.file) {
        perror(path);
        return false;
    }
    bool ok = read_banner(&reader) && read_entries(&reader);
    fclose(reader.file);
    return ok;
}

void free_entries(struct entries *entries)
{
    free(entries->rows);
    free(entries->columns);
    free(entries->values);
}
