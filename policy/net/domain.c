#include "policy/net/domain.h"

#include <dlfcn.h>
#include <idn2.h>
#include <libpsl.h>
#include <stdlib.h>
#include <string.h>

/* A library's function, with the type that its header gives it, or NULL. */
#define FUNCTION(library, name) ((__typeof__(&(name)))find_function(library, #name))

struct domain_suffixes {
    psl_ctx_t *list;
    __typeof__(&psl_is_public_suffix2) is_public;
    __typeof__(&psl_free) release;
};

static const char idn2[] = "libidn2.so.0";
static const char psl[] = "libpsl.so.5";

/* The library stays loaded. */
static void *find_function(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_NOW | RTLD_NODELETE);

    if (handle == NULL)
        return NULL;

    void *function = dlsym(handle, name);
    (void)dlclose(handle);
    return function;
}

void domain_prepare_for_sandbox(void)
{
    if (getenv("LD_LIBRARY_PATH") != NULL)
        (void)FUNCTION(idn2, idn2_to_ascii_8z);
}

enum domain_answer domain_to_ascii(struct slice unicode, char out[HOST_MAX + 1],
                                   struct fault *fault)
{
    const __typeof__(&idn2_to_ascii_8z) convert = FUNCTION(idn2, idn2_to_ascii_8z);
    const __typeof__(&idn2_free) release = FUNCTION(idn2, idn2_free);

    if (convert == NULL || release == NULL) {
        (void)fault_set(fault, "a name in Unicode needs %s: install it, or write the xn-- form",
                        idn2);
        return DOMAIN_UNKNOWN;
    }

    char *text = strndup(unicode.at, unicode.length);
    char *ascii = NULL;
    const bool is_valid = text != NULL &&
                          convert(text, &ascii, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) == IDN2_OK &&
                          target_copy_name(slice_of(ascii), out);
    release(ascii);
    free(text);
    return is_valid ? DOMAIN_YES : DOMAIN_NO;
}

struct domain_suffixes *domain_suffixes_open(struct fault *fault)
{
    const __typeof__(&psl_latest) load = FUNCTION(psl, psl_latest);
    struct domain_suffixes *suffixes = calloc(1, sizeof(*suffixes));

    if (suffixes != NULL) {
        suffixes->is_public = FUNCTION(psl, psl_is_public_suffix2);
        suffixes->release = FUNCTION(psl, psl_free);
        if (load != NULL && suffixes->is_public != NULL && suffixes->release != NULL)
            suffixes->list = load(NULL);
        if (suffixes->list != NULL)
            return suffixes;
    }
    free(suffixes);
    (void)fault_set(fault, "wildcards were not checked for public suffixes: install %s", psl);
    return NULL;
}

bool domain_is_public_suffix(const struct domain_suffixes *suffixes, const char *name)
{
    return suffixes->is_public(suffixes->list, name, PSL_TYPE_ANY | PSL_TYPE_NO_STAR_RULE) != 0;
}

void domain_suffixes_free(struct domain_suffixes *suffixes)
{
    if (suffixes != NULL)
        suffixes->release(suffixes->list);
    free(suffixes);
}
