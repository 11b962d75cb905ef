#include <stdint.h>

// Counts what tree-sitter allocates from now on. Call it before any parse.
void meter_install(void);

// Starts a count on this thread, and cancels the parser once it passes the limit.
void meter_start(void *parser, uint64_t limit);

// Adds to this thread's count, and returns the total.
uint64_t meter_charge(uint64_t cost);

// Ends this thread's count, and returns it.
uint64_t meter_stop(void *parser);
