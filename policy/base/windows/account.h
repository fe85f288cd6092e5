/* The user's account: its folders, and who owns a file or may open it. */
#pragma once

enum account_folder {
    ACCOUNT_PROFILE,  /* C:/Users/NAME */
    ACCOUNT_ROAMING,  /* %APPDATA% */
    ACCOUNT_LOCAL,    /* %LOCALAPPDATA% */
    ACCOUNT_PROGRAMS, /* %ProgramFiles% */
};

enum {
    ACCOUNT_SYSTEM = 0, /* also the administrators, unless the user is one */
    ACCOUNT_USER = 1000,
    ACCOUNT_OTHER = 1001,
};

/* From its variable, or else from Windows. False with errno set. */
bool account_folder(enum account_folder which, char out[PATH_MAX]);

/* One of the three values above. */
uid_t account_of(PSID owner);

/* Lets in the user and the system, and inherits nothing. NULL with errno set. */
PSECURITY_DESCRIPTOR account_private(void);
