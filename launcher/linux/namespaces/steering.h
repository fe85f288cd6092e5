/* The nftables rule that steers the sandbox's outbound connections to one listener. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Sends TCP of one family, unless it is for loopback or the address `own`, to a transparent
 * listener on loopback at `port`. It binds nothing, so servers inside can have any port.
 */
bool steering_install(int family, const uint8_t *own, uint16_t port);
