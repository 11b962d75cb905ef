package disk

// #include <stdlib.h>
// #include "sigbus_linux.h"
import "C"

import "sync"

// watching guards the handler's list. A signal's handler belongs to the whole process.
var watching sync.Mutex

// OutlastFullDisk keeps the process alive if another program fills the disk between a store's check for room and
// its write. The write gets the reserve or, with that gone, waits for room, and soon holds up the whole process.
func (f Floor) OutlastFullDisk() (stop func()) {
	watching.Lock()
	defer watching.Unlock()
	watched := (*C.struct_watched_disk)(C.calloc(1, C.sizeof_struct_watched_disk))
	watched.dir, watched.reserve, watched.active = C.CString(f.Dir), C.CString(f.reserve()), 1
	C.watch_disk(watched)
	return func() { C.unwatch_disk(watched) }
}
