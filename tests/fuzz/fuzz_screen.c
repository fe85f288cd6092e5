/* A command's output: whatever it holds, undoing it leaves the terminal as a shell expects it. */
#include <stdlib.h>

#include "launcher/terminal/screen.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer undo = {0};
    struct screen screen = {0};

    screen_follow(&screen, (struct slice){(const char *)data, size});
    screen_undo(&screen, &undo);
    screen_follow(&screen, buffer_slice(&undo));
    if (screen.state != SCREEN_TEXT || screen.changed_modes != 0)
        abort();
    return 0;
}
