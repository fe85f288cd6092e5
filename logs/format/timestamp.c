#include "logs/format/timestamp.h"

#include <time.h>

/* Dates are worked out here because gmtime opens the zone file, which the confined proxy cannot. */
enum {
    FIRST_YEAR = 1970,
    LAST_YEAR = 9999
};

int64_t timestamp_now(void)
{
    struct timespec now = {0};

    (void)clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

static int64_t leap_years_to(int64_t year)
{
    return year / 4 - year / 100 + year / 400;
}

/* Days from 1970 to the start of a month. Month 13 is the next year's January. */
static int64_t days_before(int64_t year, int64_t month)
{
    static const int64_t passed[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};

    return (year - FIRST_YEAR) * 365 + passed[month - 1] +
           leap_years_to(month > 2 ? year : year - 1) - leap_years_to(FIRST_YEAR - 1);
}

void timestamp_format(int64_t time_ms, struct buffer *out)
{
    const int64_t last = days_before(LAST_YEAR + 1, 1) * DAY_MS - 1;

    if (time_ms < 0 || time_ms > last)
        time_ms = time_ms < 0 ? 0 : last;

    const int64_t days = time_ms / DAY_MS;
    const int rest = (int)(time_ms % DAY_MS);
    int year = FIRST_YEAR + (int)(days / 366);
    int month = 1;

    while (days_before(year + 1, 1) <= days)
        year++;
    while (month < 12 && days_before(year, month + 1) <= days)
        month++;
    buffer_printf(out, "%04d-%02d-%02dT%02d:%02d:%02d.%03dZ", year, month,
                  (int)(days - days_before(year, month)) + 1, rest / HOUR_MS, rest / MINUTE_MS % 60,
                  rest / SECOND_MS % 60, rest % SECOND_MS);
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

/* In `shape`, a 0 stands for a digit, and each other byte for itself and ends a number. */
static bool take_numbers(struct slice *text, struct slice shape, int64_t *numbers)
{
    if (text->length < shape.length)
        return false;
    for (size_t i = 0; i < shape.length; i++) {
        if (shape.at[i] == '0' && is_digit(text->at[i]))
            *numbers = *numbers * 10 + (text->at[i] - '0');
        else if (shape.at[i] != '0' && shape.at[i] == text->at[i])
            numbers++;
        else
            return false;
    }
    *text = slice_skip(*text, shape.length);
    return true;
}

static int64_t take_fraction(struct slice *text)
{
    int64_t milliseconds = 0;
    size_t used = 1;

    if (text->length < 2 || text->at[0] != '.' || !is_digit(text->at[1]))
        return 0;
    for (int64_t worth = 100; used < text->length && is_digit(text->at[used]); worth /= 10)
        milliseconds += worth * (text->at[used++] - '0');
    *text = slice_skip(*text, used);
    return milliseconds;
}

static bool read_offset(struct slice text, int64_t *offset_ms)
{
    struct slice rest = slice_skip(text, 1);
    int64_t parts[2] = {0};

    if (text.length == 1 && text.at[0] == 'Z')
        return true;
    if (!take_numbers(&rest, slice_of("00:00"), parts) || rest.length > 0)
        return false;
    *offset_ms = (parts[0] * HOUR_MS + parts[1] * MINUTE_MS) * (text.at[0] == '-' ? -1 : 1);
    return (text.at[0] == '+' || text.at[0] == '-') && parts[0] < 24 && parts[1] < 60;
}

bool timestamp_parse(struct slice text, int64_t *time_ms)
{
    enum {
        YEAR,
        MONTH,
        DAY,
        HOUR,
        MINUTE,
        SECOND,
        PARTS
    };
    int64_t part[PARTS] = {0};
    int64_t offset_ms = 0;

    if (!take_numbers(&text, slice_of("0000-00-00T00:00:00"), part))
        return false;
    const int64_t fraction = take_fraction(&text);
    if (!read_offset(text, &offset_ms) || part[YEAR] < FIRST_YEAR || part[MONTH] < 1 ||
        part[MONTH] > 12 || part[DAY] < 1 || part[HOUR] > 23 || part[MINUTE] > 59 ||
        part[SECOND] > 60)
        return false;

    const int64_t days = days_before(part[YEAR], part[MONTH]) + part[DAY] - 1;
    *time_ms = days * DAY_MS + part[HOUR] * HOUR_MS + part[MINUTE] * MINUTE_MS +
               part[SECOND] * SECOND_MS + fraction - offset_ms;
    return days < days_before(part[YEAR], part[MONTH] + 1) && *time_ms >= 0 &&
           *time_ms < days_before(LAST_YEAR + 1, 1) * DAY_MS;
}
