#include "policy/files/manifest.h"

#include <stdlib.h>

static const char *keep(struct manifest *manifest, const char *text)
{
    struct list *strings = &manifest->strings;

    list_add(strings, slice_of(text));
    return strings->failed ? "" : strings->at[strings->count - 1];
}

void manifest_add(struct manifest *manifest, struct fact model, const char *path,
                  const char *source)
{
    const bool absent = model.reason == REASON_GIT_ABSENT;
    struct fact *facts = NULL;

    manifest->overfull |= absent ? manifest->absent_count == MANIFEST_ABSENT_MAX
                                 : manifest->count - manifest->absent_count == MANIFEST_FACTS_MAX;
    if (!manifest->overfull)
        facts = list_grow(manifest->facts, manifest->count, &manifest->capacity, sizeof(*facts));
    if (facts == NULL) {
        manifest->failed = true;
        return;
    }
    model.path = keep(manifest, path);
    model.source = source != NULL ? keep(manifest, source) : NULL;
    manifest->facts = facts;
    manifest->facts[manifest->count++] = model;
    manifest->absent_count += absent;
    manifest->failed |= manifest->strings.failed;
}

void manifest_free(struct manifest *manifest)
{
    list_free(&manifest->strings);
    free(manifest->facts);
    list_free(&manifest->blocked);
    list_free(&manifest->warnings);
}
