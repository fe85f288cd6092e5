/*
 * With a search domain, a missing example.com would become example.com.corp.example, which is not
 * the name that was allowed. A final dot would prevent that, but misses the hosts file.
 */
#pragma once

/* Keeps this thread's next getaddrinfo from adding a domain to a name that has a dot. */
void search_avoid_for(const char *name);
