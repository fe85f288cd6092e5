/*
 * The POSIX calls that the shared code uses, made of Windows' own. The build includes this before
 * every source, and makes an empty file for each POSIX header that it replaces.
 *
 * - Text is UTF-8, and becomes UTF-16 only at a call into Windows.
 * - A descriptor is the value of a HANDLE or a SOCKET: see windows/descriptor.h.
 * - A path is "C:/Users/me": see naming.h.
 * - A failure sets errno. A call that Windows has nothing like fails with ENOSYS.
 *
 * Where Windows has a call of the same name and another meaning, a macro renames ours to
 * posix_NAME.
 */
#pragma once
#pragma GCC system_header

#define _WIN32_WINNT 0x0A00
#define NTDDI_VERSION 0x0A000006 /* Windows 10 1809 */
#define __USE_MINGW_ANSI_STDIO 1
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#define NOMINMAX
#define NOSERVICE
#define NOMCX
#define NOIME
/* The processor's intrinsics would double the time that each file takes to compile. */
#define _X86INTRIN_H_INCLUDED
#define _EMMINTRIN_H_INCLUDED

/* MinGW's own forms of these types have other sizes. */
#define _PID_T_
#define _MODE_T_
#define _SIGSET_T_
#define _INO_T_DEFINED
#define _DEV_T_DEFINED
typedef int pid_t, _pid_t;
typedef unsigned mode_t, _mode_t, uid_t, gid_t, dev_t, _dev_t;
typedef unsigned long long ino_t, sigset_t, _sigset_t;
typedef unsigned short _ino_t;
typedef long suseconds_t;

/* All that the macros below must not rename comes first. */
#include <winsock2.h>

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <limits.h>
#include <malloc.h>
#include <process.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/types.h>
#include <time.h>
#include <wchar.h>
#include <windows.h>
#include <ws2tcpip.h>

/* Its struct has the name of one of postern's. */
#define entry hash_entry
#include <search.h>
#undef entry

/* Plain words that MinGW has taken. */
#undef far
#undef near
#undef FAR
#undef NEAR
#define FAR
#define NEAR
#define tell postern_tell

#undef EWOULDBLOCK
#define EWOULDBLOCK EAGAIN
#define EDQUOT 150
#define ESTALE 151
#define EHOSTDOWN 152
#define EREMOTE 153 /* a path on no drive: see naming.h */

#include "policy/base/compat_portable.h"
#include "policy/base/windows/posix/files.h"
#include "policy/base/windows/posix/library.h"
#include "policy/base/windows/posix/processes.h"
#include "policy/base/windows/posix/queue.h"
#include "policy/base/windows/posix/sockets.h"
#include "policy/base/windows/posix/terminal.h"
