/*
 * Wine forgets a file's access control list. Linked into a copy of postern, this takes the place of
 * the two calls for one, and keeps each list in the folder that TEST_ACLS names, under the number
 * of its file. Tests can then read what postern wrote. Nothing obeys those lists.
 *
 * A kept file has two bytes of control flags, and then the list.
 */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

static FILE *open_kept(HANDLE file, const char *mode)
{
    BY_HANDLE_FILE_INFORMATION about;
    const char *folder = getenv("TEST_ACLS");
    char path[MAX_PATH];

    if (folder == NULL || !GetFileInformationByHandle(file, &about))
        return NULL;
    snprintf(path, sizeof(path), "%s/%llu", folder,
             (unsigned long long)about.nFileIndexHigh << 32 | about.nFileIndexLow);
    return fopen(path, mode);
}

/* A file of which nothing is kept has an empty list. */
static BOOL WINAPI get(HANDLE file, SECURITY_INFORMATION what, void *out, DWORD room, DWORD *size)
{
    SECURITY_DESCRIPTOR_RELATIVE *head = out;
    ACL *acl = (ACL *)(head + 1);
    FILE *kept = open_kept(file, "rb");

    (void)what;
    *head = (SECURITY_DESCRIPTOR_RELATIVE){SECURITY_DESCRIPTOR_REVISION, .Dacl = sizeof(*head)};
    InitializeAcl(acl, sizeof(*acl), ACL_REVISION);
    if (kept != NULL) {
        fread(&head->Control, sizeof(head->Control), 1, kept);
        fread(acl, 1, room - sizeof(*head), kept);
        fclose(kept);
    }
    head->Control |= SE_SELF_RELATIVE | SE_DACL_PRESENT;
    *size = (DWORD)sizeof(*head) + acl->AclSize;
    return TRUE;
}

/* As NTFS, this drops the mark of automatic inheritance unless it is asked for. */
static BOOL WINAPI set(HANDLE file, SECURITY_INFORMATION what, void *given)
{
    const SECURITY_DESCRIPTOR *descriptor = given;
    const int wanted = descriptor->Control & SE_DACL_AUTO_INHERIT_REQ ? SE_DACL_AUTO_INHERITED : 0;
    const SECURITY_DESCRIPTOR_CONTROL flags =
        (SECURITY_DESCRIPTOR_CONTROL)(descriptor->Control & (SE_DACL_PROTECTED | wanted));
    FILE *kept = open_kept(file, "wb");

    (void)what;
    if (kept != NULL) {
        fwrite(&flags, sizeof(flags), 1, kept);
        fwrite(descriptor->Dacl, descriptor->Dacl->AclSize, 1, kept);
        fclose(kept);
    }
    return TRUE;
}

/* The linker takes these before the entries of the import library. */
void *const __imp_GetKernelObjectSecurity = get;
void *const __imp_SetKernelObjectSecurity = set;
