#include "policy/net/domain.h"

#include <idn2.h>
#include <libpsl.h>
#include <stdlib.h>
#include <string.h>

bool domain_to_ascii(struct slice unicode, char out[HOST_MAX + 1])
{
    char *text = strndup(unicode.at, unicode.length);
    char *ascii = NULL;
    const bool is_valid =
        text != NULL &&
        idn2_to_ascii_8z(text, &ascii, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) == IDN2_OK &&
        target_copy_name(slice_of(ascii), out);

    idn2_free(ascii);
    free(text);
    return is_valid;
}

bool domain_is_public_suffix(struct domain_suffixes *suffixes, const char *name)
{
    if (suffixes->list == NULL)
        suffixes->list = psl_latest(NULL);
    return psl_is_public_suffix2(suffixes->list, name, PSL_TYPE_ANY | PSL_TYPE_NO_STAR_RULE) != 0;
}

void domain_suffixes_free(struct domain_suffixes *suffixes)
{
    psl_free(suffixes->list);
    suffixes->list = NULL;
}
