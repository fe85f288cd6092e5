/*
 * Apple does not document the profile language, and one unknown name makes macOS refuse a whole
 * profile. So a name gets in here only once it has been seen in a profile that ships:
 *
 * - Chromium: sandbox/policy/mac/, common.sb at f24a8e130d36 and network.sb at be5cd41eea3e
 * - Codex: codex-rs/sandboxing/src/, seatbelt.rs at e1b755849216 and 937fd9c2f6ed,
 *   seatbelt_base_policy.sbpl at 07d3c21d44da, seatbelt_read_only_platform_defaults.sbpl at
 *   01f92c57802a
 * - sandbox-runtime: src/sandbox/macos-sandbox-utils.ts at eb93a109afb0
 */
#include "tests/seatbelt/evaluator.h"

const char *const names_of_operations[] = {
    /* Chromium */
    "default", "file-ioctl", "file-map-executable", "file-read*", "file-read-data",
    "file-read-metadata", "file-write*", "file-write-data", "file-write-unlink", "ipc-posix-shm",
    "mach-lookup", "network-bind", "network-inbound", "network-outbound", "process-exec", "signal",
    "sysctl-read", "system-socket",
    /* Codex */
    "file-test-existence", "ipc-posix-sem", "process-fork", "process-info*", "pseudo-tty",
    "sysctl-write", "system-fcntl",
    /* sandbox-runtime */
    "file-write-create",
    /* In none of those files. Several smaller sandboxes deny both by name. */
    "file-clone", "file-link", NULL};

const char *const names_of_filters[] = {
    /* Chromium */
    "control-name", "extension", "global-name", "literal", "local", "regex", "remote",
    "require-all", "socket-domain", "socket-protocol", "subpath", "sysctl-name",
    "sysctl-name-prefix", "target",
    /* Codex */
    "fcntl-command", "ioctl-command", "ipc-posix-name-prefix", "xpc-service-name-prefix", NULL};
