#include "logs/export/prometheus.h"

#include <inttypes.h>

void prometheus_add(const struct sample *sample, struct buffer *out)
{
    if (sample->help != NULL)
        buffer_printf(out, "# HELP postern_%s %s\n# TYPE postern_%s %s\n", sample->name,
                      sample->help, sample->name,
                      slice_ends(slice_of(sample->name), "_total") ? "counter" : "gauge");
    buffer_printf(out, "postern_%s", sample->name);
    if (sample->label != NULL)
        buffer_printf(out, "{%s=\"%s\"}", sample->label, sample->label_value);
    buffer_printf(out, " %" PRIu64 "\n", sample->value);
}
