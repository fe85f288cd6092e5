/* Decides whether the file that a run would execute deserves its [command] section. */
#pragma once

#include "launcher/workspace/workspace.h"

/*
 * True if no sandbox could have written the file that words->at[0] names. That word then becomes
 * the file's absolute path, so that no file of the same name takes its place inside. False with the
 * reason in `why`.
 */
bool program_deserves_section(const struct workspace *workspace, struct list *words,
                              struct fault *why);
