#include <errno.h>
#include <strings.h>
#include <sys/attr.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/base/naming.h"

const bool naming_may_ignore_case = true;

/* A file with several links has several paths, and the kernel may give any of them. */
static bool has_one_path(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 && (S_ISDIR(status.st_mode) || status.st_nlink == 1);
}

/*
 * Asks the kernel for its own path to the file, which is the one that Seatbelt judges. That also
 * turns /System/Volumes/Data/Users into /Users. A path that it cannot tell stays as it is.
 */
bool naming_match_disk(char real[PATH_MAX])
{
    struct attrlist wanted = {.bitmapcount = ATTR_BIT_MAP_COUNT, .commonattr = ATTR_CMN_FULLPATH};
    struct {
        uint32_t length;
        attrreference_t place;
        char bytes[PATH_MAX + 1];
    } answer = {0};

    if (getattrlist(real, &wanted, &answer, sizeof(answer) - sizeof(uint32_t), FSOPT_NOFOLLOW) != 0)
        return true;

    const int32_t offset = answer.place.attr_dataoffset - (int32_t)sizeof(answer.place);
    const char *path = offset >= 0 && offset < PATH_MAX ? answer.bytes + offset : "";
    if (path[0] != '/' || strcmp(path, real) == 0 ||
        (strcasecmp(path, real) != 0 && !has_one_path(real)))
        return true;
    errno = ENAMETOOLONG;
    return slice_copy(slice_of(path), real, PATH_MAX);
}
